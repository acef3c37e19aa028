/*
 * The calls' half of server/sandboxes.h: what is wanted goes into the database.
 */
#include "server/sandboxes.h"

#include "base/mem.h"
#include "server/admin/quota.h"
#include "server/field.h"
#include "server/fleet/fleet.h"
#include "server/lasting/snapshots.h"
#include "server/lasting/verbs.h"
#include "server/placement.h"
#include "server/pool.h"
#include "server/tasks/webhook.h"
#include "server/volumes/mounts.h"
#include "wire/action.h"

#define NAME_LEN_MAX 512
#define URL_LEN_MAX 2048
#define METADATA_ENTRIES_MAX 64
#define METADATA_KEY_MAX 128
#define METADATA_VALUE_MAX KIB
#define METADATA_TOTAL_MAX (16 * KIB)
#define ENDED_MAX 1000
#define UNFINISHED_MAX 16 /* operations of one sandbox */

static const char *new_id(struct arena *a, const char *prefix)
{
	char *id = arena_alloc(a, 1, ID_SIZE);

	id_new(prefix, id);
	return id;
}

int sandboxes_queue(struct db *db, struct sandbox_row *row,
		    const struct operation_row *wish, struct arena *a,
		    struct operation_row **out, struct err *e)
{
	struct operation_row *op = *out = arena_alloc(a, 1, sizeof(*op));
	bool slept = sandbox_is_asleep(row->aim);

	*op = *wish;
	op->id = new_id(a, "op_");
	op->tenant = row->tenant;
	op->sandbox_id = row->id;
	op->files_only |= op->kind == OPERATION_STOP;
	op->created_at = row->updated_at = now_ms();
	verb_apply(row, op);
	if (slept && row->aim >= SANDBOX_STOPPED)
		row->deadline_at = 0; /* which may have passed long ago */
	if (op->kind == OPERATION_DELETE) {
		row->state = SANDBOX_DELETING;
		row->expires_at = 0;
	}
	if (sandbox_row_update(db, row, e) < 0)
		return -1;
	return operation_row_insert(db, op, e);
}

static const char *remedy(enum sandbox_state state)
{
	if (state >= SANDBOX_DELETING)
		return "";
	return sandbox_is_asleep(state) ? "; wake it first"
					: "; start it first";
}

static int check_state(struct call *c, enum operation_kind kind)
{
	const struct sandbox_row *row = c->sandbox;
	const char *state = sandbox_state_name(row->aim);
	struct slice name = slice_str(operation_kind_name(kind));

	if (verb_is_allowed(kind, row->aim))
		return 0;
	call_refuse(c, API_CONFLICT, "cannot %.*s%s a sandbox that is %s%s",
		    SLICE_FMT(slice_head(name, slice_find(name, '_'))),
		    kind >= OPERATION_ENABLE_SNAPSHOTS ? " snapshots of" : "",
		    state, remedy(row->aim));
	call_detail(c, "reason", "sandbox_not_running");
	call_detail(c, "state", state);
	return -1;
}

/* If the operation would have it run again: its quota, and its clocks. */
static int rouse(struct call *c, const struct operation_row *wish)
{
	struct sandbox_row *row = c->sandbox, after = *row;
	int64_t now = now_ms();

	verb_apply(&after, wish);
	if (row->aim == SANDBOX_RUNNING || after.aim != SANDBOX_RUNNING)
		return 0;
	if (row->state >= SANDBOX_STOPPED && row->passing == NULL &&
	    quota_admit_sized(c, row) < 0)
		return -1;
	sandbox_row_restart_clock(row, now);
	if (row->deadline_ms > 0)
		row->deadline_at = now + row->deadline_ms;
	return 0;
}

/* A thaw cannot drop memory, so a suspend goes before it. */
static bool needs_suspend(const struct sandbox_row *row,
			  const struct operation_row *wish)
{
	return row->aim == SANDBOX_PAUSED && wish->files_only &&
	       wish->kind >= OPERATION_WAKE && wish->kind <= OPERATION_START;
}

int sandboxes_request_as(struct call *c, const struct operation_row *wish,
			 struct operation_row **out)
{
	const struct operation_row suspend = {.kind = OPERATION_SUSPEND,
					      .files_only = true};
	bool ends =
		wish->kind == OPERATION_KILL || wish->kind == OPERATION_DELETE;
	struct operation_row *op = NULL;
	size_t waiting = 0;

	if (check_state(c, wish->kind) < 0 ||
	    operation_row_unfinished(c->db, c->sandbox->id, &c->arena, &op,
				     &c->error) < 0)
		return -1;
	for (; op != NULL; op = op->next, waiting++) {
		if (ends && op->kind == wish->kind &&
		    (op->next == NULL ||
		     c->sandbox->state == SANDBOX_DELETING)) {
			*out = op;
			return 0;
		}
	}
	if (!ends && waiting >= UNFINISHED_MAX)
		return call_fail(
			c, API_RATE_LIMITED,
			"too many operations on this sandbox have yet to end");
	if (needs_suspend(c->sandbox, wish) &&
	    sandboxes_queue(c->db, c->sandbox, &suspend, &c->arena, out,
			    &c->error) < 0)
		return -1;
	if (rouse(c, wish) < 0)
		return -1;
	return sandboxes_queue(c->db, c->sandbox, wish, &c->arena, out,
			       &c->error);
}

int sandboxes_request(struct call *c, enum operation_kind kind,
		      const char *argument, struct operation_row **out)
{
	const struct operation_row wish = {.kind = kind, .argument = argument};

	return sandboxes_request_as(c, &wish, out);
}

enum operation_kind sandboxes_sleep_kind(const struct sandbox_row *row)
{
	return row->saves_memory ? OPERATION_SUSPEND : OPERATION_PAUSE;
}

const char *sandboxes_write_update(struct arena *a,
				   const struct sandbox_row *wanted)
{
	AUTO(json_freep)
	json_t *both =
		json_pack("[s? s?]", wanted->policy, wanted->effective_policy);

	return json_keep(a, both);
}

static const char *text_at(struct arena *a, const json_t *array, size_t index)
{
	const json_t *item = json_array_get(array, index);

	return json_is_string(item) ? arena_str(a, json_slice(item)) : NULL;
}

void sandboxes_read_update(const struct operation_row *op, struct arena *a,
			   struct sandbox_row *wanted)
{
	AUTO(json_freep) json_t *both = json_stored(op->argument);

	wanted->policy = text_at(a, both, 0);
	wanted->effective_policy = text_at(a, both, 1);
}

int sandboxes_read_policy(struct call *c, struct sandbox_row *out)
{
	struct operation_row *op = NULL;

	out->policy = c->sandbox->policy;
	out->effective_policy = c->sandbox->effective_policy;
	if (operation_row_unfinished(c->db, c->sandbox->id, &c->arena, &op,
				     &c->error) < 0)
		return -1;
	for (; op != NULL; op = op->next)
		if (op->argument != NULL)
			sandboxes_read_update(op, &c->arena, out);
	return 0;
}

int sandboxes_read_resources(struct call *c, struct sandbox_row *row)
{
	json_t *resources = NULL;

	if (field_object(c, FIELD("resources"), &resources) < 0 ||
	    field_int(c, FIELD("resources.vcpu", false, 1, 32), &row->vcpu) <
		    0 ||
	    field_int(c, FIELD("resources.memory_mib", false, 512, 8192),
		      &row->memory_mib) < 0)
		return -1;
	return field_int(c, FIELD("resources.disk_mib", false, 1, 131072),
			 &row->disk_mib);
}

int sandboxes_read_metadata(struct call *c, struct sandbox_row *row)
{
	json_t *metadata = NULL, *value;
	const char *key;
	size_t total = 0;

	if (field_object(c, FIELD("metadata", false, 0, METADATA_ENTRIES_MAX),
			 &metadata) < 0)
		return -1;
	json_object_foreach(metadata, key, value) {
		if (!json_is_string(value) && !json_is_integer(value) &&
		    !json_is_boolean(value))
			return call_fail_field(
				c, API_SHAPE, "metadata",
				"metadata must hold only strings, whole numbers and booleans");
		total += strlen(key) + json_string_length(value);
		if (strlen(key) > METADATA_KEY_MAX ||
		    json_string_length(value) > METADATA_VALUE_MAX ||
		    total > METADATA_TOTAL_MAX)
			return call_fail_field(
				c, API_INVALID, "metadata",
				"metadata may have keys of %d bytes, values of %zu, and %zu in all",
				METADATA_KEY_MAX, METADATA_VALUE_MAX,
				METADATA_TOTAL_MAX);
	}
	if (metadata != NULL)
		row->metadata = json_keep(&c->arena, metadata);
	return 0;
}

static int read_actions(struct call *c, struct sandbox_row *row)
{
	struct strings names = {0};
	struct err e;

	if (field_strings(c, FIELD("actions", false, 0, ACTIONS_MAX), &names) <
		    0 ||
	    field_string(c, FIELD("webhook_url", false, 1, URL_LEN_MAX),
			 &row->webhook_url) < 0)
		return -1;
	for (size_t i = 0; i < names.n; i++)
		if (action_name_check(slice_str(names.items[i]), &e) < 0)
			return call_fail_field(c, API_INVALID, "actions",
					       "actions: %s", e.text);
	if (row->webhook_url != NULL &&
	    webhook_url_check(row->webhook_url, &e) < 0)
		return call_fail_field(c, API_INVALID, "webhook_url",
				       "webhook_url: %s", e.text);
	if (json_is_array(json_object_get(c->json, "actions")))
		row->actions = json_keep(&c->arena,
					 json_object_get(c->json, "actions"));
	return 0;
}

static int read_wish(struct call *c, struct sandbox_row *row)
{
	struct strings env = {0};

	if (field_string(c, FIELD("template", false, 1, NAME_LEN_MAX),
			 &row->template) < 0 ||
	    field_string(c, FIELD("runtime", false, 1, NAME_LEN_MAX),
			 &row->runtime) < 0 ||
	    field_env(c, FIELD("env"), &env) < 0 ||
	    field_policy(c, FIELD("network_policy"), &row->policy) < 0 ||
	    sandboxes_read_resources(c, row) < 0 ||
	    sandboxes_read_metadata(c, row) < 0)
		return -1;
	if (env.n > 0)
		row->env =
			json_keep(&c->arena, json_object_get(c->json, "env"));
	return read_actions(c, row);
}

static int check_ended(struct call *c)
{
	struct sandbox_usage usage;

	if (sandbox_usage(c->db, c->principal.tenant, &usage, &c->error) < 0)
		return -1;
	if (usage.ended >= ENDED_MAX)
		return call_fail(
			c, API_QUOTA,
			"the tenant has %d stopped or failed sandboxes; delete some",
			ENDED_MAX);
	return 0;
}

struct sandbox_row *sandboxes_new_row(struct call *c,
				      const struct sandbox_row *wish)
{
	struct sandbox_row *row = arena_alloc(&c->arena, 1, sizeof(*row));

	*row = *wish;
	row->id = new_id(&c->arena, "sbx_");
	row->tenant = c->principal.tenant;
	row->key_id = c->principal.key_id;
	row->state = row->aim = SANDBOX_CREATING;
	row->created_at = row->updated_at = now_ms();
	sandbox_row_restart_clock(row, row->created_at);
	return row;
}

int sandboxes_insert(struct call *c, struct sandbox_row *row,
		     struct operation_row **out)
{
	const struct operation_row wish = {.kind = OPERATION_CREATE};

	if (check_ended(c) < 0 || volumes_admit(c, row) < 0 ||
	    sandbox_row_insert(c->db, row, &c->error) < 0 ||
	    fleet_hold(c, row) < 0)
		return -1;
	return sandboxes_queue(c->db, row, &wish, &c->arena, out, &c->error);
}

int sandboxes_admit(struct call *c, const struct sandbox_row *wish,
		    struct operation_row **out)
{
	struct sandbox_row *row = sandboxes_new_row(c, wish);
	struct snapshot_row *from = NULL;

	if (snapshots_read_template(c, row, &from) < 0)
		return -1;
	if (from != NULL)
		snapshots_shape(row, from);
	if (principal_admit(c, row) < 0 || fleet_place(c, row, from) < 0)
		return -1;
	if ((from != NULL ? placement_follow(c, row, wish->runtime, from)
			  : placement_choose(c, row)) < 0)
		return -1;
	pool_claim(c->server, row, &c->arena);
	c->sandbox = row;
	return sandboxes_insert(c, row, out);
}

int sandboxes_create(struct call *c, const struct sandbox_row *wish,
		     struct operation_row **out)
{
	struct sandbox_row whole = *wish;

	return read_wish(c, &whole) < 0 ? -1 : sandboxes_admit(c, &whole, out);
}

bool sandboxes_made_by_caller(const struct call *c,
			      const struct sandbox_row *row)
{
	return slice_eq(slice_str(row->key_id), slice_str(c->principal.key_id));
}

int sandboxes_find(struct call *c, const char *id)
{
	struct sandbox_row *row = NULL;

	if (sandbox_row_get(c->db, id, &c->arena, &row, &c->error) < 0)
		return -1;
	if (row == NULL || strcmp(row->tenant, c->principal.tenant) != 0)
		return call_fail(c, API_NOT_FOUND, "there is no such sandbox");
	if ((row->repoliced || !sandboxes_made_by_caller(c, row)) &&
	    principal_may_use(c, row) < 0)
		return -1;
	c->sandbox = row;
	return 0;
}

void sandboxes_refuse_absent(struct call *c, enum sandbox_state state,
			     const char *cause)
{
	AUTO(freep)
	char *wake = xasprintf("POST /v1/sandboxes/%s:wake", c->sandbox->id);

	if (cause != NULL)
		call_refuse(c, API_CONFLICT, "the sandbox is not running: %s",
			    cause);
	else
		call_refuse(c, API_CONFLICT,
			    "the sandbox is not running: it is %s%s",
			    sandbox_state_name(state), remedy(state));
	call_detail(c, "reason", "sandbox_not_running");
	call_detail(c, "state", sandbox_state_name(state));
	if (sandbox_is_asleep(state))
		call_detail(c, "wake", wake);
}

/*
 * A stage that only sleeps may come a thousandth early, to spare most writes.
 */
static bool is_clock_stale(const struct sandbox_row *row, int64_t now)
{
	const int64_t stages[] = {row->idle_pause_ms, row->idle_sleep_ms,
				  row->idle_suspend_ms};

	for (size_t i = 0; i < ARRAY_LEN(stages); i++)
		if (stages[i] > 0 && now - row->used_at > stages[i] / 1000)
			return true;
	return row->idle_delete_ms > 0;
}

static int use(struct call *c, unsigned activities)
{
	struct sandbox_row *row = c->sandbox;
	struct operation_row *op = NULL;

	if (sandbox_is_asleep(row->aim) && (row->wakes_on & activities) != 0 &&
	    sandboxes_request(c, OPERATION_WAKE, NULL, &op) < 0)
		return -1;
	if (row->aim != SANDBOX_RUNNING) {
		sandboxes_refuse_absent(c, row->aim, row->failure);
		return -1;
	}
	c->uses_sandbox = true;
	if (!is_clock_stale(row, now_ms()))
		return 0;
	sandbox_row_restart_clock(row, now_ms());
	return sandbox_row_touch(c->db, row->id, row->used_at, &c->error);
}

int sandboxes_use(struct call *c)
{
	return use(c, ACTIVITY_ACCESS);
}

int sandboxes_use_for_command(struct call *c)
{
	return use(c, ACTIVITY_ACCESS | ACTIVITY_COMMAND);
}

/* This also sets going a wake that the call asked for, and did not wait for. */
void sandboxes_end_use(struct call *c)
{
	if (c->sandbox->passing != NULL || is_clock_stale(c->sandbox, now_ms()))
		sandboxes_note_use(c->server, c->sandbox->id);
}

int sandboxes_save(struct call *c)
{
	c->sandbox->updated_at = now_ms();
	return sandbox_row_update(c->db, c->sandbox, &c->error);
}

const char *sandboxes_folder_id(const char *id)
{
	static _Thread_local char folder[SANDBOX_ID_LEN + 1];

	REQUIRE(folder_id_of(id, folder));
	return folder;
}
