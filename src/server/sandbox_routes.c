/* /v1/sandboxes: making, reading, changing and ending them. */
#include <inttypes.h>

#include "base/mem.h"
#include "server/field.h"
#include "server/idle.h"
#include "server/sandboxes.h"

#define NAME_BYTES_MAX 256

static json_t *describe_condition(const char *type,
				  const struct sandbox_row *row)
{
	const char *state = sandbox_state_name(row->state);

	return json_pack("{ss ss ss so}", "condition_type", type, "status",
			 row->state == SANDBOX_RUNNING ? "true" : "false",
			 "reason", state, "message",
			 json_text(row->failure != NULL ? row->failure : ""));
}

static json_t *describe_caveats(const struct sandbox_row *row)
{
	if (row->caveats == NULL)
		return NULL;
	return json_pack("{ss ss ss so}", "condition_type", "limits_enforced",
			 "status", "false", "reason", "unsupported", "message",
			 json_text(row->caveats));
}

static json_t *describe_idle_timeout(const struct sandbox_row *row)
{
	return row->idle_ms > 0
		       ? json_sprintf("%" PRId64 "s", row->idle_ms / 1000)
		       : json_null();
}

static json_t *describe(const struct sandbox_row *row)
{
	return json_pack(
		"{ss ss? ss ss? s[ooo*] ss? ss? ss? s{so so so} so so so ss? so so}",
		"id", row->id, "name", row->name, "state",
		sandbox_state_name(row->state), "failure_code",
		row->state == SANDBOX_FAILED ? "runtime_failure" : NULL,
		"conditions", describe_condition("ready", row),
		describe_condition("network_ready", row), describe_caveats(row),
		"template", row->template, "template_digest",
		row->template_digest, "runtime", row->runtime, "resources",
		"vcpu", json_count(row->vcpu), "memory_mib",
		json_count(row->memory_mib), "disk_mib",
		json_count(row->disk_mib), "metadata",
		json_stored(row->metadata != NULL ? row->metadata : "{}"),
		"expires_at", json_time(row->expires_at), "idle_timeout",
		describe_idle_timeout(row), "idle_action", row->idle_action,
		"created_at", json_time(row->created_at), "updated_at",
		json_time(row->updated_at));
}

static int accept_operation(struct call *c, const struct operation_row *op)
{
	return call_answer(c, 202,
			   json_pack("{ss ss}", "operation_id", op->id,
				     "sandbox_id", op->sandbox_id));
}

static void carry_out(struct call *c)
{
	sandboxes_review(c->server, c->sandbox->id);
}

static int create(struct call *c)
{
	struct sandbox_row wish = {0};
	struct operation_row *op = NULL;

	if (field_string(c, FIELD("name", false, 0, NAME_BYTES_MAX),
			 &wish.name) < 0 ||
	    idle_read_create(c, &wish) < 0 ||
	    sandboxes_create(c, &wish, &op) < 0)
		return -1;
	return accept_operation(c, op);
}

static int get(struct call *c)
{
	return call_answer(c, 200, describe(c->sandbox));
}

struct listing {
	struct page page;
	struct sandbox_row *rows;
};

static int list(struct call *c)
{
	struct listing *l = c->state = arena_alloc(&c->arena, 1, sizeof(*l));

	if (page_begin(c, &l->page) < 0 || page_id(c, &l->page, "sbx_") < 0)
		return -1;
	return sandbox_row_list(c->db, c->principal.tenant,
				l->page.after != NULL ? l->page.after : "sbx_z",
				l->page.limit + 1, &c->arena, &l->rows,
				&c->error);
}

static int describe_list(struct call *c)
{
	struct listing *l = c->state;

	for (const struct sandbox_row *r = l->rows; r != NULL; r = r->next)
		page_add(c, &l->page, r->id, describe(r));
	call_write_out(c); /* here, rather than on the loop */
	return 0;
}

static int request(struct call *c, enum operation_kind kind,
		   const char *argument)
{
	struct operation_row *op = NULL;

	if (sandboxes_request(c, kind, argument, &op) < 0)
		return -1;
	return accept_operation(c, op);
}

static int delete (struct call *c)
{
	return request(c, OPERATION_DELETE, NULL);
}

static int kill_sandbox(struct call *c)
{
	return request(c, OPERATION_KILL, NULL);
}

/* A field of PATCH that has a mode. *sets is left alone if it is absent. */
static int read_mode(struct call *c, const char *name, const char *mode_name,
		     int *sets)
{
	static const char *const modes[] = {"inherit_template_default", "set",
					    NULL};
	json_t *change = NULL;

	if (field_object(c, FIELD(name), &change) < 0)
		return -1;
	return field_choice(c, FIELD(mode_name, change != NULL), modes, sets);
}

static int read_policy_change(struct call *c, const char **argument)
{
	struct sandbox_row wanted = *c->sandbox;
	int sets = -1;

	wanted.policy = wanted.effective_policy = NULL;
	if (read_mode(c, "network_policy", "network_policy.mode", &sets) < 0)
		return -1;
	if (sets < 0)
		return 0;
	if ((sets && field_policy(c, FIELD("network_policy.policy", true),
				  &wanted.policy) < 0) ||
	    principal_admit_policy(c, &wanted) < 0)
		return -1;
	c->sandbox->repoliced |= !sandboxes_made_by_caller(c, c->sandbox);
	*argument = sandboxes_write_update(&c->arena, &wanted);
	return 0;
}

static int read_lifecycle_change(struct call *c)
{
	int sets = -1;
	json_t *lifecycle = NULL;

	if (read_mode(c, "auto_lifecycle", "auto_lifecycle.mode", &sets) < 0 ||
	    (sets > 0 && field_object(c, FIELD("auto_lifecycle.policy", true),
				      &lifecycle) < 0))
		return -1;
	return sets < 0 ? 0 : idle_read_lifecycle(c, lifecycle, c->sandbox);
}

static int refuse_resizing(struct call *c)
{
	const struct sandbox_row *row = c->sandbox;
	struct sandbox_row wanted = *row;

	if (sandboxes_read_resources(c, &wanted) < 0)
		return -1;
	if (wanted.vcpu != row->vcpu || wanted.memory_mib != row->memory_mib ||
	    wanted.disk_mib != row->disk_mib)
		return call_fail_field(
			c, API_PRECONDITION, "resources",
			"a sandbox cannot be resized; create another");
	return 0;
}

static int save(struct call *c)
{
	c->sandbox->updated_at = now_ms();
	return sandbox_row_update(c->db, c->sandbox, &c->error);
}

static int update(struct call *c)
{
	const char *argument = NULL;

	if (sandboxes_read_metadata(c, c->sandbox) < 0 ||
	    refuse_resizing(c) < 0 || read_lifecycle_change(c) < 0 ||
	    read_policy_change(c, &argument) < 0 || save(c) < 0 ||
	    sandboxes_use(c) < 0)
		return -1;
	return request(c, OPERATION_UPDATE, argument);
}

static int set_timeout(struct call *c)
{
	struct sandbox_row *row = c->sandbox;

	if (sandboxes_use(c) < 0 || idle_read_timeout(c, row) < 0 ||
	    save(c) < 0)
		return -1;
	return call_answer(c, 200,
			   json_pack("{ss so so}", "sandbox_id", row->id,
				     "idle_timeout", describe_idle_timeout(row),
				     "expires_at", json_time(row->expires_at)));
}

/* The one that was last asked for, unless the keeper has refused it. */
static int get_policy(struct call *c)
{
	struct sandbox_row wanted = *c->sandbox;
	struct operation_row *op = NULL;

	if (operation_row_unfinished(c->db, wanted.id, &c->arena, &op,
				     &c->error) < 0)
		return -1;
	for (; op != NULL; op = op->next)
		if (op->argument != NULL)
			sandboxes_read_update(op, &c->arena, &wanted);
	if (wanted.policy == NULL)
		return call_fail(
			c, API_NOT_FOUND,
			"the sandbox has no network policy of its own");

	AUTO(freep)
	char *tag = xasprintf("\"%s\"",
			      hash_text(&c->arena, slice_str(wanted.policy)));
	http_add(&c->reply, S("etag"), arena_copy(&c->arena, slice_str(tag)));
	return call_answer_bytes(c, 200, "application/json",
				 slice_str(wanted.policy));
}

static int cannot_sleep(struct call *c)
{
	return call_fail(
		c, API_PRECONDITION,
		"this version of airlock cannot pause, suspend or wake a sandbox");
}

#define ONE "/v1/sandboxes/{id}"
#define CHANGES(method, path, body, handler)                                   \
	{                                                                      \
		method, path, ACCESS_KEY, body,                                \
			.keyed_s = KEYED_DAY, .of_sandbox = true,              \
			.work = (handler), .then = carry_out                   \
	}

const struct route sandbox_routes[] = {
	{"POST", "/v1/sandboxes", ACCESS_KEY, BODY_JSON, .keyed_s = KEYED_DAY,
	 .work = create, .then = carry_out},
	{"GET", "/v1/sandboxes", ACCESS_KEY, .work = list,
	 .slow = describe_list},
	{"GET", ONE, ACCESS_KEY, .of_sandbox = true, .work = get},
	{"GET", ONE "/network-policy", ACCESS_KEY, .of_sandbox = true,
	 .work = get_policy},
	CHANGES("PATCH", ONE, BODY_JSON, update),
	CHANGES("DELETE", ONE, BODY_NONE, delete),
	CHANGES("POST", ONE ":kill", BODY_NONE, kill_sandbox),
	CHANGES("POST", ONE ":set_timeout", BODY_JSON, set_timeout),
	CHANGES("POST", ONE ":pause", BODY_NONE, cannot_sleep),
	CHANGES("POST", ONE ":suspend", BODY_NONE, cannot_sleep),
	CHANGES("POST", ONE ":wake", BODY_NONE, cannot_sleep),
	{0},
};
