/* One sandbox of E2B's API: its details, timeout, sleep, network and end. */
#include "server/e2b/network.h"
#include "server/e2b/view.h"
#include "server/field.h"
#include "server/sandboxes.h"

/* A call's state. */
struct change {
	struct operation_row *op; /* to wait for; or NULL */
	int64_t timeout_ms;
	struct e2b_network network;
};

static struct change *change_new(struct call *c)
{
	return c->state = arena_alloc(&c->arena, 1, sizeof(struct change));
}

static int get(struct call *c)
{
	const struct sandbox_row *row = c->sandbox;
	json_t *out = e2b_describe(c, row, c->e2b);

	json_object_update_new(out, e2b_describe_access(c, c->e2b));
	json_object_update_new(out, json_stored(c->e2b->settings));
	json_object_set_new(out, "lifecycle",
			    json_pack("{sb ss}", "autoResume",
				      row->wakes_on != 0, "onTimeout",
				      row->deadline_sleeps ? "pause" : "kill"));
	return call_answer(c, 200, out);
}

static void carry_out(struct call *c)
{
	sandboxes_review(c->server, c->sandbox->id);
}

static int kill_sandbox(struct call *c)
{
	struct operation_row *op = NULL;

	if (sandboxes_request(c, OPERATION_DELETE, NULL, &op) < 0)
		return -1;
	return call_answer(c, 204, NULL);
}

static int require_running(struct call *c, enum api_error otherwise)
{
	if (e2b_state(c->sandbox) != E2B_RUNNING)
		return call_fail(c, otherwise,
				 "the sandbox is paused; connect to it first");
	return 0;
}

static int set_timeout(struct call *c)
{
	int64_t ms = -1;

	if (e2b_only(c, c->json, "", "timeout") < 0 ||
	    e2b_read_timeout(c, &ms) < 0 ||
	    require_running(c, API_NOT_FOUND) < 0 ||
	    e2b_set_deadline(c, c->sandbox->id, ms) < 0)
		return -1;
	return call_answer(c, 204, NULL);
}

static int request(struct call *c, enum operation_kind kind, bool files_only)
{
	return sandboxes_request_as(
		c,
		&(struct operation_row){.kind = kind, .files_only = files_only},
		&((struct change *)c->state)->op);
}

static int pause_sandbox(struct call *c)
{
	struct operation_row *saving = NULL;
	bool memory = true;

	change_new(c);
	if (e2b_only(c, c->json, "", "memory") < 0 ||
	    field_bool(c, FIELD("memory"), &memory) < 0)
		return -1;
	if (e2b_state(c->sandbox) == E2B_PAUSED)
		return call_fail(c, API_CONFLICT,
				 "the sandbox is already paused");

	enum operation_kind kind =
		memory ? sandboxes_sleep_kind(c->sandbox) : OPERATION_SUSPEND;
	if (request(c, kind, !memory) < 0)
		return -1;
	/* One that is only frozen would lose its files to a reboot. */
	return kind == OPERATION_PAUSE
		       ? sandboxes_request(c, OPERATION_CHECKPOINT, NULL,
					   &saving)
		       : 0;
}

static void answer_nothing(struct call *c)
{
	call_answer(c, 204, NULL);
}

static void await_pause(struct call *c)
{
	sandboxes_when_done(c, ((struct change *)c->state)->op, answer_nothing);
}

static int refuse_resizing(struct call *c)
{
	struct e2b_size has = e2b_size(c, c->sandbox), wanted = has;

	if (field_int(c, FIELD("cpuCount"), &wanted.cpus) < 0 ||
	    field_int(c, FIELD("memoryMB"), &wanted.memory_mib) < 0)
		return -1;
	if (wanted.cpus != has.cpus || wanted.memory_mib != has.memory_mib)
		return call_fail(
			c, API_INVALID,
			"airlock cannot resize a sandbox; create another");
	return 0;
}

/* Never shortens the life of one that runs. */
static int extend(struct call *c)
{
	const struct change *change = c->state;

	if (now_ms() + change->timeout_ms > c->sandbox->deadline_at &&
	    e2b_set_deadline(c, c->sandbox->id, change->timeout_ms) < 0)
		return -1;
	return call_answer(c, 200, e2b_describe_access(c, c->e2b));
}

static int connect_to(struct call *c)
{
	struct change *change = change_new(c);
	bool memory = true;

	change->timeout_ms = E2B_TIMEOUT_MS;
	if (e2b_only(c, c->json, "", "timeout memory cpuCount memoryMB") < 0 ||
	    e2b_read_timeout(c, &change->timeout_ms) < 0 ||
	    field_bool(c, FIELD("memory"), &memory) < 0 ||
	    refuse_resizing(c) < 0)
		return -1;
	if (e2b_state(c->sandbox) == E2B_RUNNING)
		return extend(c);
	return request(c, OPERATION_WAKE, !memory);
}

static int restart_clock(struct call *c)
{
	const struct change *change = c->state;

	if (e2b_set_deadline(c, c->e2b->sandbox_id, change->timeout_ms) < 0)
		return -1;
	return call_answer(c, 201, e2b_describe_access(c, c->e2b));
}

static void on_woken(struct call *c)
{
	call_continue(c, restart_clock, NULL);
}

static void await_waking(struct call *c)
{
	const struct change *change = c->state;

	if (change->op != NULL)
		sandboxes_when_done(c, change->op, on_woken);
}

static int read_network(struct call *c)
{
	struct change *change = change_new(c);

	if (e2b_only(c, c->json, "network.",
		     E2B_EGRESS_OPTIONS " allow_internet_access") < 0 ||
	    require_running(c, API_CONFLICT) < 0 ||
	    e2b_network_read(c, c->json, &change->network) < 0)
		return -1;
	return header_values_announce(c, &change->network.values);
}

static int store_values(struct call *c)
{
	return header_values_store(
		c, &((struct change *)c->state)->network.values);
}

static int request_network(struct call *c)
{
	struct change *change = c->state;

	if (e2b_find(c, call_parameter(c, "id")) < 0)
		return -1;

	struct sandbox_row wanted = *c->sandbox;
	wanted.policy = change->network.policy;
	wanted.effective_policy = NULL;
	c->sandbox->repoliced |= !sandboxes_made_by_caller(c, c->sandbox);
	if (principal_admit_policy(c, &wanted) < 0 || sandboxes_save(c) < 0)
		return -1;
	return sandboxes_request(c, OPERATION_UPDATE,
				 sandboxes_write_update(&c->arena, &wanted),
				 &change->op);
}

/* The options for traffic that comes in stay as they were. */
static const char *new_settings(struct call *c)
{
	AUTO(json_freep) json_t *settings = json_stored(c->e2b->settings);
	json_t *network = json_object();

	json_object_update(network, json_object_get(settings, "network"));
	for (struct slice rest = S(E2B_EGRESS_OPTIONS); rest.len > 0;) {
		struct slice name = slice_cut(&rest, ' ');

		json_object_deln(network, (const char *)name.ptr, name.len);
	}
	json_object_update(network, c->json);
	json_object_del(network, "allow_internet_access");

	AUTO(json_freep)
	json_t *shown =
		json_pack("{so sO*}", "network", network, "allowInternetAccess",
			  json_object_get(c->json, "allow_internet_access"));
	return json_keep(&c->arena, shown);
}

static int record_network(struct call *c)
{
	struct change *change = c->state;

	if (change->op->state == OPERATION_SUCCEEDED) {
		c->e2b->settings = new_settings(c);
		c->e2b->value_set = change->network.values.set.id;
		if (e2b_row_update(c->db, c->e2b, &c->error) < 0)
			return -1;
	}
	return header_values_release(c, &change->network.values);
}

static void answer_network(struct call *c)
{
	const struct operation_row *op = ((struct change *)c->state)->op;

	if (op->state == OPERATION_SUCCEEDED)
		answer_nothing(c);
	else
		call_refuse(c, API_OPERATION_FAILED, "%s",
			    op->error != NULL ? op->error
					      : "the sandbox has ended");
}

static void on_network_changed(struct call *c)
{
	call_continue(c, record_network, answer_network);
}

static void await_network(struct call *c)
{
	sandboxes_when_ended(c, ((struct change *)c->state)->op,
			     on_network_changed);
}

static void change_network(struct call *c)
{
	call_continue(c, request_network, await_network);
}

#define ONE "/sandboxes/{id}"

const struct route e2b_sandbox_routes[] = {
	{"GET", ONE, ACCESS_E2B_KEY, .of_sandbox = true, .work = get},
	{"DELETE", ONE, ACCESS_E2B_KEY, .of_sandbox = true,
	 .work = kill_sandbox, .then = carry_out},
	{"POST", ONE "/timeout", ACCESS_E2B_KEY, BODY_JSON, .of_sandbox = true,
	 .work = set_timeout},
	{"POST", ONE "/pause", ACCESS_E2B_KEY, BODY_JSON, .of_sandbox = true,
	 .work = pause_sandbox, .then = await_pause},
	{"POST", ONE "/connect", ACCESS_E2B_KEY, BODY_JSON, .of_sandbox = true,
	 .work = connect_to, .then = await_waking},
	{"POST", "/v2" ONE "/connect", ACCESS_E2B_KEY, BODY_JSON,
	 .of_sandbox = true, .work = connect_to, .then = await_waking},
	{"PUT", ONE "/network", ACCESS_E2B_KEY, BODY_JSON, .of_sandbox = true,
	 .work = read_network, .slow = store_values, .then = change_network},
	{0},
};
