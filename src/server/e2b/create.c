/* Making sandboxes through E2B's API: from a template, a snapshot or a fork. */
#include "crypto/crypto.h"
#include "sandbox/vault.h"
#include "server/e2b/network.h"
#include "server/e2b/view.h"
#include "server/e2b_templates/startup.h"
#include "server/field.h"
#include "server/fleet/fleet.h"
#include "server/sandboxes.h"
#include "server/volumes/mounts.h"

#define NAME_LEN_MAX 512
#define TOKEN_BYTES 32
#define TIMEOUT_V1_MS 15000
/* A timeout counts from when the sandbox is ready, which may take so long. */
#define START_MS 600000

#define OPTIONS                                                                  \
	"templateID timeout metadata envVars secure mcp cpuCount memoryMB "      \
	"autoPause autoPauseMemory autoResume allow_internet_access network iam" \
	" volumeMounts"

struct creation {
	struct sandbox_row wish;
	struct e2b_row e2b;
	struct e2b_network network;
	int64_t timeout_ms;
	struct operation_row *op;
	struct startup *startup;
};

static const char *new_token(struct call *c)
{
	uint8_t random[TOKEN_BYTES];

	crypto_random(random, sizeof(random));
	return hash_text(&c->arena, slice_of(random, sizeof(random)));
}

/* Gives it tokens of its own. */
static int insert(struct call *c, struct e2b_row *row, const char *sandbox_id)
{
	row->sandbox_id = sandbox_id;
	row->token = new_token(c);
	if (row->traffic_token != NULL)
		row->traffic_token = new_token(c);
	return e2b_row_insert(c->db, row,
			      hash_text(&c->arena, slice_str(row->token)),
			      &c->error);
}

/* Adds to what it has of a snapshot or a parent. `more` may be anything. */
static void set_env(struct call *c, struct sandbox_row *row,
		    const char *template_id, json_t *more)
{
	AUTO(json_freep) json_t *all = json_object();

	json_object_update_new(all, json_stored(row->env));
	json_object_update(all, more);
	json_object_update_new(all,
			       json_pack("{ss ss ss}", "E2B_SANDBOX", "true",
					 "E2B_SANDBOX_ID", e2b_id(c, row->id),
					 "E2B_TEMPLATE_ID", template_id));
	row->env = json_keep(&c->arena, all);
}

static int read_lifecycle(struct call *c, struct creation *n)
{
	bool keeps_memory = true, resumes = false;
	json_t *resume = NULL;

	n->timeout_ms = slice_starts(c->path, S("/v2/")) ? E2B_TIMEOUT_MS
							 : TIMEOUT_V1_MS;
	if (e2b_read_timeout(c, &n->timeout_ms) < 0 ||
	    field_bool(c, FIELD("autoPause"), &n->wish.deadline_sleeps) < 0 ||
	    field_bool(c, FIELD("autoPauseMemory"), &keeps_memory) < 0 ||
	    field_object(c, FIELD("autoResume"), &resume) < 0 ||
	    e2b_only(c, resume, "autoResume.", "enabled") < 0 ||
	    field_bool(c, FIELD("autoResume.enabled"), &resumes) < 0)
		return -1;
	if (resumes && !keeps_memory)
		return call_fail(
			c, API_INVALID,
			"autoResume cannot go with autoPauseMemory: false");
	n->wish.deadline_files_only = !keeps_memory;
	n->wish.deadline_at = now_ms() + START_MS + n->timeout_ms;
	/* For when traffic wakes it. */
	n->wish.deadline_ms = MAX(n->timeout_ms, E2B_TIMEOUT_MS);
	n->wish.wakes_on = resumes ? ACTIVITY_ACCESS | ACTIVITY_COMMAND : 0;
	return 0;
}

static int read_ingress(struct call *c, struct e2b_row *row)
{
	bool is_public = true, reaches_loopback = true;

	if (field_bool(c, FIELD("network.allowPublicTraffic"), &is_public) <
		    0 ||
	    field_bool(c, FIELD("network.exposeLocalhostPorts"),
		       &reaches_loopback) < 0 ||
	    field_string(
		    c, FIELD("network.maskRequestHost", false, 1, NAME_LEN_MAX),
		    &row->mask_host) < 0)
		return -1;
	if (!reaches_loopback)
		return call_fail(
			c, API_INVALID,
			"airlock does not support network.exposeLocalhostPorts: false; allowPublicTraffic: false guards every port");
	for (const char *p = row->mask_host; p != NULL && *p != '\0'; p++)
		if (!ascii_is_alnum((uint8_t)*p) &&
		    strchr("-._:[]${}", *p) == NULL)
			return call_fail(
				c, API_INVALID,
				"network.maskRequestHost must be a host, and may have a port or ${PORT}");
	row->traffic_token = is_public ? NULL : "";
	return 0;
}

static int read_network(struct call *c, struct creation *n, json_t *metadata)
{
	json_t *network = NULL;

	if (field_object(c, FIELD("network"), &network) < 0 ||
	    e2b_only(
		    c, network, "network.",
		    E2B_EGRESS_OPTIONS
		    " allowPublicTraffic exposeLocalhostPorts maskRequestHost") <
		    0 ||
	    read_ingress(c, &n->e2b) < 0 ||
	    e2b_network_read(c, network, &n->network) < 0 ||
	    e2b_network_read_metadata(c, metadata, &n->network) < 0)
		return -1;

	AUTO(json_freep)
	json_t *shown = json_pack(
		"{sO* sO*}", "network", network, "allowInternetAccess",
		json_object_get(c->json, "allow_internet_access"));
	n->e2b.settings = json_keep(&c->arena, shown);
	n->e2b.value_set = n->network.values.set.id;
	n->wish.policy = n->network.policy;
	return 0;
}

static int read_creation(struct call *c, struct creation *n)
{
	json_t *metadata = NULL, *iam = NULL;
	struct strings env = {0};

	if (e2b_only(c, c->json, "", OPTIONS) < 0 ||
	    field_object(c, FIELD("iam"), &iam) < 0 ||
	    e2b_only(c, iam, "iam.", "") < 0 ||
	    field_string(c, FIELD("templateID", true, 1, NAME_LEN_MAX),
			 &n->e2b.template_id) < 0 ||
	    field_env(c, FIELD("envVars"), &env) < 0 ||
	    e2b_read_metadata(c, NULL, &metadata) < 0 ||
	    read_lifecycle(c, n) < 0 || read_network(c, n, metadata) < 0 ||
	    volumes_read_mounts(c, &n->wish) < 0 ||
	    sandboxes_read_metadata(c, &n->wish) < 0)
		return -1;
	n->wish.template = e2b_source_name(c, n->e2b.template_id);
	startup_size(c, n->wish.template, &n->wish);
	if (field_int(c, FIELD("cpuCount", false, 1, 32), &n->wish.vcpu) < 0 ||
	    field_int(c, FIELD("memoryMB", false, 512, 8192),
		      &n->wish.memory_mib) < 0)
		return -1;
	return 0;
}

static void advise_building(struct call *c, const char *template)
{
	bool own = strcmp(c->principal.tenant, VAULT_TENANT_DEFAULT) != 0;

	if (c->reply.status == 404 &&
	    (strcmp(template, "base") == 0 ||
	     strcmp(template, "code-interpreter-v1") == 0))
		call_refuse(
			c, API_NOT_FOUND,
			"template %s has not been built yet; on the server's machine, run: airlock template build %s%s%s",
			template, template, own ? " --tenant " : "",
			own ? c->principal.tenant : "");
}

/* Sets *out to what the new sandbox must start: nothing, if it has memory. */
static int read_startup(struct call *c, const struct sandbox_row *row,
			struct startup **out)
{
	struct snapshot_row *origin = NULL;

	if (startup_read(c, out) < 0 ||
	    (row->origin != NULL &&
	     snapshot_row_get(c->db, row->origin, &c->arena, &origin,
			      &c->error) < 0))
		return -1;
	if (origin != NULL && !origin->files_only && !row->head_files_only)
		(*out)->start = (*out)->ready = NULL;
	return 0;
}

static int admit(struct call *c)
{
	struct creation *n = c->state;

	if (sandboxes_admit(c, &n->wish, &n->op) < 0) {
		advise_building(c, n->wish.template);
		return -1;
	}
	c->e2b = &n->e2b;
	set_env(c, c->sandbox, n->e2b.template_id,
		json_object_get(c->json, "envVars"));
	if (sandboxes_save(c) < 0 ||
	    read_startup(c, c->sandbox, &n->startup) < 0)
		return -1;
	n->e2b.user = n->startup->user;
	if (insert(c, c->e2b, c->sandbox->id) < 0)
		return -1;
	return header_values_release(c, &n->network.values);
}

/* The vault must have its header values before anything can start it. */
static int begin_creation(struct call *c)
{
	struct creation *n = c->state = arena_alloc(&c->arena, 1, sizeof(*n));

	if (read_creation(c, n) < 0)
		return -1;
	if (n->e2b.value_set == NULL)
		return admit(c);
	/* Once they are stored, it is too late to pass the call on. */
	if (fleet_place(c, &n->wish, NULL) < 0)
		return -1;
	return header_values_announce(c, &n->network.values);
}

static int store_values(struct call *c)
{
	return header_values_store(
		c, &((struct creation *)c->state)->network.values);
}

static int start_clock(struct call *c)
{
	const struct creation *n = c->state;

	if (e2b_set_deadline(c, n->op->sandbox_id, n->timeout_ms) < 0)
		return -1;
	return call_answer(c, 201, e2b_describe_access(c, c->e2b));
}

/* Runs next() once it is ready, or else deleted and c->answer says why. */
static void finish_creation(struct call *c, const struct operation_row *op,
			    const struct startup *startup,
			    void (*next)(struct call *c))
{
	if (op->state == OPERATION_SUCCEEDED) {
		startup_run(c, op->sandbox_id, startup, next);
		return;
	}
	/* Nobody else will learn its id, and so nobody would delete it. */
	sandboxes_destroy(c->server, op->sandbox_id);
	call_answer(c, 412,
		    json_pack("{si so}", "code", 412, "message",
			      json_text(op->error != NULL
						? op->error
						: "the sandbox was deleted")));
	call_continue(c, NULL, next);
}

static void on_ready(struct call *c)
{
	if (c->answer == NULL)
		call_continue(c, start_clock, NULL);
}

static void on_started(struct call *c)
{
	const struct creation *n = c->state;

	finish_creation(c, n->op, n->startup, on_ready);
}

static void start(struct call *c)
{
	const struct creation *n = c->state;

	if (n->op == NULL)
		call_continue(c, admit, start);
	else
		sandboxes_when_ended(c, n->op, on_started);
}

struct forking {
	struct fork *forks;
	struct e2b_row *rows;
	const char **errors; /* in JSON; NULL for one that is ready */
	struct startup *startup;
	int64_t count, ended, timeout_ms;
	struct operation_row *op;
};

static int adopt(struct call *c, struct forking *f, int64_t i)
{
	struct sandbox_row *row = f->forks[i].row;

	f->rows[i] = *c->e2b;
	set_env(c, row, c->e2b->template_id, NULL);
	row->deadline_at = now_ms() + START_MS + f->timeout_ms;
	if (sandbox_row_update(c->db, row, &c->error) < 0)
		return -1;
	return insert(c, &f->rows[i], row->id);
}

static int begin_forks(struct call *c)
{
	struct forking *f = c->state = arena_alloc(&c->arena, 1, sizeof(*f));

	*f = (struct forking){.count = 1, .timeout_ms = TIMEOUT_V1_MS};
	if (e2b_only(c, c->json, "", "count timeout") < 0 ||
	    field_int(c, FIELD("count", false, 1, FORKS_MAX), &f->count) < 0 ||
	    e2b_read_timeout(c, &f->timeout_ms) < 0 ||
	    sandboxes_fork(c, (size_t)f->count, &f->forks, &f->op) < 0)
		return -1;
	f->rows = arena_alloc(&c->arena, (size_t)f->count, sizeof(*f->rows));
	f->errors =
		arena_alloc(&c->arena, (size_t)f->count, sizeof(*f->errors));
	for (int64_t i = 0; i < f->count; i++)
		if (adopt(c, f, i) < 0)
			return -1;
	return read_startup(c, f->forks[0].row, &f->startup);
}

static int start_clocks(struct call *c)
{
	const struct forking *f = c->state;

	for (int64_t i = 0; i < f->count; i++)
		if (e2b_set_deadline(c, f->rows[i].sandbox_id, f->timeout_ms) <
		    0)
			return -1;
	return 0;
}

static void answer_forks(struct call *c)
{
	const struct forking *f = c->state;

	call_answer(c, 201, json_array());
	for (int64_t i = 0; i < f->count; i++)
		json_array_append_new(
			c->answer,
			f->errors[i] == NULL
				? json_pack("{so}", "sandbox",
					    e2b_describe_access(c, &f->rows[i]))
				: json_pack("{so}", "error",
					    json_stored(f->errors[i])));
}

static void await_next_fork(struct call *c);

static void on_fork_ready(struct call *c)
{
	struct forking *f = c->state;

	f->errors[f->ended++] = json_keep(&c->arena, c->answer);
	call_answer(c, 0, NULL);
	await_next_fork(c);
}

static void on_forked(struct call *c)
{
	const struct forking *f = c->state;

	finish_creation(c, f->forks[f->ended].creation, f->startup,
			on_fork_ready);
}

static void await_next_fork(struct call *c)
{
	const struct forking *f = c->state;

	if (f->ended < f->count)
		sandboxes_when_ended(c, f->forks[f->ended].creation, on_forked);
	else
		call_continue(c, start_clocks, answer_forks);
}

static void await_forks(struct call *c)
{
	sandboxes_when_ended(c, ((struct forking *)c->state)->op,
			     await_next_fork);
}

#define CREATES(path)                                                          \
	{                                                                      \
		"POST", path, ACCESS_E2B_KEY, BODY_JSON,                       \
			.keyed_s = KEYED_DAY, .key_is_optional = true,         \
			.work = begin_creation, .slow = store_values,          \
			.then = start                                          \
	}

const struct route e2b_create_routes[] = {
	CREATES("/sandboxes"),
	CREATES("/v2/sandboxes"),
	{"POST", "/sandboxes/{id}/fork", ACCESS_E2B_KEY, BODY_JSON,
	 .of_sandbox = true, .keyed_s = KEYED_DAY, .key_is_optional = true,
	 .work = begin_forks, .then = await_forks},
	{0},
};
