/*
 * The calls' half of server/sandboxes.h: what is wanted goes into the database.
 */
#include "server/sandboxes.h"

#include "server/field.h"
#include "server/placement.h"
#include "server/tasks/webhook.h"
#include "wire/action.h"

#define NAME_LEN_MAX 512
#define URL_LEN_MAX 2048
#define METADATA_ENTRIES_MAX 64
#define METADATA_KEY_MAX 128
#define METADATA_VALUE_MAX KIB
#define METADATA_TOTAL_MAX (16 * KIB)
#define ENDED_MAX 1000
#define UNFINISHED_MAX 16 /* updates of one sandbox */

static const char *new_id(struct arena *a, const char *prefix)
{
	char *id = arena_alloc(a, 1, ID_SIZE);

	id_new(prefix, id);
	return id;
}

int sandboxes_queue(struct db *db, struct sandbox_row *row,
		    enum operation_kind kind, const char *argument,
		    struct arena *a, struct operation_row **out, struct err *e)
{
	struct operation_row *op = *out = arena_alloc(a, 1, sizeof(*op));

	op->id = new_id(a, "op_");
	op->tenant = row->tenant;
	op->sandbox_id = row->id;
	op->kind = kind;
	op->argument = argument;
	op->created_at = now_ms();
	if (kind == OPERATION_DELETE) {
		row->state = SANDBOX_DELETING;
		row->expires_at = 0;
		row->updated_at = op->created_at;
		if (sandbox_row_update(db, row, e) < 0)
			return -1;
	}
	return operation_row_insert(db, op, e);
}

int sandboxes_request(struct call *c, enum operation_kind kind,
		      const char *argument, struct operation_row **out)
{
	struct operation_row *op = NULL;
	size_t waiting = 0;

	if (operation_row_unfinished(c->db, c->sandbox->id, &c->arena, &op,
				     &c->error) < 0)
		return -1;
	for (; op != NULL; op = op->next, waiting++) {
		if (op->kind == kind && kind != OPERATION_UPDATE) {
			*out = op;
			return 0;
		}
	}
	if (kind == OPERATION_UPDATE && waiting >= UNFINISHED_MAX)
		return call_fail(
			c, API_RATE_LIMITED,
			"too many operations on this sandbox have yet to end");
	return sandboxes_queue(c->db, c->sandbox, kind, argument, &c->arena,
			       out, &c->error);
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

int sandboxes_create(struct call *c, const struct sandbox_row *wish,
		     struct operation_row **out)
{
	struct sandbox_row *row = arena_alloc(&c->arena, 1, sizeof(*row));

	*row = *wish;
	row->id = new_id(&c->arena, "sbx_");
	row->tenant = c->principal.tenant;
	row->key_id = c->principal.key_id;
	row->state = SANDBOX_CREATING;
	row->created_at = row->updated_at = now_ms();
	if (read_wish(c, row) < 0 || check_ended(c) < 0 ||
	    principal_admit(c, row) < 0 || placement_choose(c, row) < 0 ||
	    sandbox_row_insert(c->db, row, &c->error) < 0)
		return -1;
	c->sandbox = row;
	return sandboxes_queue(c->db, row, OPERATION_CREATE, NULL, &c->arena,
			       out, &c->error);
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

static void refuse_not_running(struct call *c, enum sandbox_state state,
			       const char *cause)
{
	call_refuse(c, API_CONFLICT, "the sandbox is not running%s%s",
		    cause != NULL ? ": " : "", cause != NULL ? cause : "");
	call_detail(c, "reason", "sandbox_not_running");
	call_detail(c, "state", sandbox_state_name(state));
}

int sandboxes_use(struct call *c)
{
	const struct sandbox_row *row = c->sandbox;

	if (row->state > SANDBOX_RUNNING) {
		refuse_not_running(c, row->state, row->failure);
		return -1;
	}
	c->uses_sandbox = true;
	return row->expires_at > 0
		       ? sandbox_row_touch(c->db, row->id, now_ms(), &c->error)
		       : 0;
}

struct waiting {
	struct sandbox_waiter waiter;
	struct call *call;
	void (*next)(struct call *c);
};

static void on_waited(struct sandbox_waiter *waiter, const struct err *e)
{
	const struct waiting *w = CONTAINER_OF(waiter, struct waiting, waiter);

	if (e == NULL) {
		call_continue(w->call, NULL, w->next);
		return;
	}
	refuse_not_running(w->call,
			   e->code == ERR_UNAVAILABLE ? SANDBOX_STOPPED
						      : SANDBOX_FAILED,
			   e->text);
	call_finish(w->call);
}

static void on_gone(void *owner)
{
	sandbox_waiter_cancel(owner);
}

void sandboxes_when_running(struct call *c, void (*next)(struct call *c))
{
	static const struct call_events events = {on_gone};
	struct waiting *w = arena_alloc(&c->arena, 1, sizeof(*w));

	w->call = c;
	w->next = next;
	call_hold(c, &events, &w->waiter);
	sandboxes_await(c->server, c->sandbox->id, &w->waiter, on_waited);
}

const char *sandboxes_folder_id(const char *id)
{
	static _Thread_local char folder[SANDBOX_ID_LEN + 1];

	REQUIRE(folder_id_of(id, folder));
	return folder;
}
