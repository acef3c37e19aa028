/* /v1/sandboxes: making, reading, changing and ending them. */
#include <inttypes.h>

#include "base/mem.h"
#include "server/field.h"
#include "server/idle.h"
#include "server/lasting/snapshot_routes.h"
#include "server/lasting/snapshots.h"
#include "server/sandboxes.h"

#define NAME_BYTES_MAX 256
#define INTERVAL_MIN_MS 60000
#define INTERVAL_USUAL_MS 600000
#define RETENTION_MAX_MS (INT64_C(365) * 86400000)

static json_t *condition(const char *type, bool holds, const char *reason,
			 const char *message)
{
	return json_pack("{ss ss ss so}", "condition_type", type, "status",
			 holds ? "true" : "false", "reason", reason, "message",
			 json_text(message != NULL ? message : ""));
}

static json_t *describe_conditions(const struct sandbox_row *row)
{
	const char *state = sandbox_row_state_name(row);
	bool ready = row->state == SANDBOX_RUNNING && row->passing == NULL;

	return json_pack(
		"[o o o* o*]", condition("ready", ready, state, row->failure),
		condition("network_ready", ready, state, row->failure),
		row->caveats != NULL ? condition("limits_enforced", false,
						 "unsupported", row->caveats)
				     : NULL,
		row->loss != NULL ? condition("state_preserved", false,
					      row->loss_reason, row->loss)
				  : NULL);
}

static json_t *describe_seconds(int64_t ms)
{
	return ms > 0 ? json_sprintf("%" PRId64 "s", ms / 1000) : json_null();
}

static json_t *describe_schedule(const struct sandbox_row *row)
{
	if (row->checkpoint_ms == 0)
		return json_null();
	return json_pack("{so so}", "interval",
			 describe_seconds(row->checkpoint_ms), "retention",
			 describe_seconds(row->retention_ms));
}

static json_t *describe_lasting(const struct sandbox_row *row)
{
	struct idle_stage stage = idle_first_stage(row);

	return json_pack("{so ss? s[s* s*] sb ss? ss? so}", "idle_timeout",
			 describe_seconds(stage.after_ms), "idle_action",
			 stage.action, "wake_on",
			 row->wakes_on & ACTIVITY_ACCESS ? "access" : NULL,
			 row->wakes_on & ACTIVITY_COMMAND ? "command" : NULL,
			 "saves_memory", row->saves_memory, "last_snapshot_id",
			 row->head, "source_snapshot_id", row->origin,
			 "snapshot_schedule", describe_schedule(row));
}

static json_t *describe_expiry(const struct sandbox_row *row)
{
	bool by_deadline =
		row->deadline_at > 0 && !row->deadline_sleeps &&
		!sandbox_is_asleep(row->aim) &&
		(row->expires_at == 0 || row->deadline_at < row->expires_at);

	return json_time(by_deadline ? row->deadline_at : row->expires_at);
}

static json_t *describe(const struct sandbox_row *row)
{
	json_t *out = json_pack(
		"{ss ss? ss ss? so ss? ss? ss? s{so so so} so so so so}", "id",
		row->id, "name", row->name, "state",
		sandbox_row_state_name(row), "failure_code",
		row->state == SANDBOX_FAILED ? "runtime_failure" : NULL,
		"conditions", describe_conditions(row), "template",
		row->template, "template_digest", row->template_digest,
		"runtime", row->runtime, "resources", "vcpu",
		json_count(row->vcpu), "memory_mib",
		json_count(row->memory_mib), "disk_mib",
		json_count(row->disk_mib), "metadata",
		json_stored(row->metadata != NULL ? row->metadata : "{}"),
		"expires_at", describe_expiry(row), "created_at",
		json_time(row->created_at), "updated_at",
		json_time(row->updated_at));

	json_object_update_new(out, describe_lasting(row));
	return out;
}

static json_t *describe_accepted(const struct operation_row *op)
{
	return json_pack("{ss ss ss*}", "operation_id", op->id, "sandbox_id",
			 op->sandbox_id, "snapshot_id", op->snapshot);
}

static int accept_operation(struct call *c, const struct operation_row *op)
{
	return call_answer(c, 202, describe_accepted(op));
}

static void carry_out(struct call *c)
{
	sandboxes_review(c->server, c->sandbox->id);
}

static void collect(struct call *c)
{
	snapshots_collect(c->server);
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

static int update(struct call *c)
{
	const char *argument = NULL;

	if (sandboxes_read_metadata(c, c->sandbox) < 0 ||
	    refuse_resizing(c) < 0 || read_lifecycle_change(c) < 0 ||
	    read_policy_change(c, &argument) < 0)
		return -1;
	/* One that has ended with nothing saved keeps its day of grace. */
	if (c->sandbox->aim < SANDBOX_STOPPED || c->sandbox->head != NULL)
		sandbox_row_restart_clock(c->sandbox, now_ms());
	return request(c, OPERATION_UPDATE, argument);
}

static int set_timeout(struct call *c)
{
	struct sandbox_row *row = c->sandbox;

	if (row->aim >= SANDBOX_STOPPED)
		return sandboxes_use(c);
	if (idle_read_timeout(c, row) < 0)
		return -1;
	sandbox_row_restart_clock(row, now_ms());
	if (sandboxes_save(c) < 0)
		return -1;
	return call_answer(
		c, 200,
		json_pack("{ss so so}", "sandbox_id", row->id, "idle_timeout",
			  describe_seconds(idle_first_stage(row).after_ms),
			  "expires_at", describe_expiry(row)));
}

static int get_policy(struct call *c)
{
	struct sandbox_row wanted = {0};

	if (sandboxes_read_policy(c, &wanted) < 0)
		return -1;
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

static int request_as(struct call *c, struct operation_row *wish)
{
	struct operation_row *op = NULL;
	bool memory = true;

	if (field_bool(c, FIELD("memory"), &memory) < 0)
		return -1;
	wish->files_only = !memory;
	return sandboxes_request_as(c, wish, &op) < 0 ? -1
						      : accept_operation(c, op);
}

static int pause_sandbox(struct call *c)
{
	return request(c, OPERATION_PAUSE, NULL);
}

static int stop(struct call *c)
{
	return request(c, OPERATION_STOP, NULL);
}

static int suspend(struct call *c)
{
	return request_as(c,
			  &(struct operation_row){.kind = OPERATION_SUSPEND});
}

static int wake(struct call *c)
{
	return request_as(c, &(struct operation_row){.kind = OPERATION_WAKE});
}

static int resume(struct call *c)
{
	return request_as(c, &(struct operation_row){.kind = OPERATION_RESUME});
}

static int restore(struct call *c)
{
	return request_as(c,
			  &(struct operation_row){.kind = OPERATION_RESTORE});
}

static int start(struct call *c)
{
	return request_as(c, &(struct operation_row){.kind = OPERATION_START});
}

static int rollback(struct call *c)
{
	struct operation_row wish = {.kind = OPERATION_ROLLBACK};
	struct snapshot_row *to = NULL;
	const char *name = NULL;

	if (field_string(c, FIELD("snapshot_name", true, 1, NAME_BYTES_MAX),
			 &name) < 0 ||
	    field_bool(c, FIELD("auto_restart"), &wish.restarts) < 0 ||
	    snapshots_find_own(c, name, &to) < 0)
		return -1;
	wish.snapshot = to->id;
	return request_as(c, &wish);
}

static int checkpoint(struct call *c)
{
	struct snapshot_row wish = {0};
	struct operation_row *op = NULL;
	bool memory = true;

	if (field_string(c, FIELD("label", false, 1, NAME_BYTES_MAX),
			 &wish.label) < 0 ||
	    field_string(c, FIELD("name"), &wish.name) < 0 ||
	    field_bool(c, FIELD("memory"), &memory) < 0)
		return -1;
	wish.tier = wish.name != NULL ? TIER_KEPT : TIER_MANUAL;
	wish.files_only = !memory;
	return sandboxes_checkpoint(c, &wish, &op) < 0
		       ? -1
		       : accept_operation(c, op);
}

static int fork_sandbox(struct call *c)
{
	struct operation_row *op = NULL;
	struct fork *forks = NULL;
	int64_t count = 1;

	if (field_int(c, FIELD("count", false, 1, FORKS_MAX), &count) < 0 ||
	    sandboxes_fork(c, (size_t)count, &forks, &op) < 0)
		return -1;

	json_t *list = json_array();
	for (int64_t i = 0; i < count; i++)
		json_array_append_new(list,
				      describe_accepted(forks[i].creation));
	accept_operation(c, op);
	json_object_set_new(c->answer, "forks", list);
	return 0;
}

static int enable_snapshots(struct call *c)
{
	struct sandbox_row *row = c->sandbox;

	row->checkpoint_ms = INTERVAL_USUAL_MS;
	row->retention_ms = RETENTION_USUAL_MS;
	row->checkpoint_at = now_ms();
	if (idle_read_seconds(c, FIELD("interval", false, INTERVAL_MIN_MS),
			      &row->checkpoint_ms) < 0 ||
	    idle_read_seconds(c,
			      FIELD("retention", false, INTERVAL_MIN_MS,
				    RETENTION_MAX_MS),
			      &row->retention_ms) < 0)
		return -1;
	return request(c, OPERATION_ENABLE_SNAPSHOTS, NULL);
}

static int disable_snapshots(struct call *c)
{
	c->sandbox->checkpoint_ms = c->sandbox->checkpoint_at = 0;
	return request(c, OPERATION_DISABLE_SNAPSHOTS, NULL);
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
	CHANGES("POST", ONE ":pause", BODY_NONE, pause_sandbox),
	CHANGES("POST", ONE ":stop", BODY_NONE, stop),
	CHANGES("POST", ONE ":suspend", BODY_JSON, suspend),
	CHANGES("POST", ONE ":wake", BODY_JSON, wake),
	CHANGES("POST", ONE ":resume", BODY_JSON, resume),
	CHANGES("POST", ONE ":restore", BODY_JSON, restore),
	CHANGES("POST", ONE ":start", BODY_JSON, start),
	CHANGES("POST", ONE ":rollback", BODY_JSON, rollback),
	CHANGES("POST", ONE ":checkpoint", BODY_JSON, checkpoint),
	CHANGES("POST", ONE ":fork", BODY_JSON, fork_sandbox),
	CHANGES("POST", ONE ":enable_snapshots", BODY_JSON, enable_snapshots),
	CHANGES("POST", ONE ":disable_snapshots", BODY_NONE, disable_snapshots),
	{"GET", ONE "/snapshots", ACCESS_KEY, .of_sandbox = true,
	 .work = snapshot_routes_list},
	{"GET", ONE "/snapshots/{snapshot_id}", ACCESS_KEY, .of_sandbox = true,
	 .work = snapshot_routes_get},
	{"DELETE", ONE "/snapshots/{snapshot_id}", ACCESS_KEY,
	 .of_sandbox = true, .work = snapshot_routes_delete, .then = collect},
	{"GET", "/v1/snapshots", ACCESS_KEY, .work = snapshot_routes_list},
	{"GET", "/v1/snapshots/{snapshot}", ACCESS_KEY,
	 .work = snapshot_routes_get},
	{"DELETE", "/v1/snapshots/{snapshot}", ACCESS_KEY,
	 .work = snapshot_routes_delete, .then = collect},
	{0},
};
