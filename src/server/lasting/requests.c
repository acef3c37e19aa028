/* The calls of server/sandboxes.h that make, find and delete snapshots. */
#include "image/template.h"
#include "server/admin/ceiling.h"
#include "server/admin/quota.h"
#include "server/lasting/snapshots.h"
#include "server/placement.h"
#include "server/sandboxes.h"

#define NEWEST_SEEN 100 /* of a sandbox's, when it needs another head */

static bool is_callers(const struct call *c,
		       const struct snapshot_row *snapshot)
{
	return slice_eq(slice_str(snapshot->key_id),
			slice_str(c->principal.key_id));
}

static int look_up(struct call *c, const char *name, struct snapshot_row **out)
{
	const char *tenant = c->principal.tenant;

	if (!id_is("snap_", slice_str(name)))
		return snapshot_row_named(c->db, tenant, name, &c->arena, out,
					  &c->error);
	if (snapshot_row_get(c->db, name, &c->arena, out, &c->error) < 0)
		return -1;
	if (*out != NULL &&
	    (!(*out)->listed || strcmp((*out)->tenant, tenant) != 0))
		*out = NULL;
	return 0;
}

/*
 * One that is kept is the tenant's, as a template is; any other, its sandbox's.
 */
static int check_right(struct call *c, const struct snapshot_row *snapshot)
{
	struct sandbox_row *ours = c->sandbox;
	int result = snapshot->tier == TIER_KEPT
			     ? 0
			     : sandboxes_find(c, snapshot->sandbox_id);

	c->sandbox = ours;
	return result;
}

int snapshots_find(struct call *c, const char *name, struct snapshot_row **out)
{
	if (look_up(c, name, out) < 0)
		return -1;
	if (*out == NULL)
		return call_fail(c, API_NOT_FOUND, "there is no such snapshot");
	return check_right(c, *out);
}

static int check_ready(struct call *c, const struct snapshot_row *snapshot,
		       const char *field)
{
	if (snapshot->state == SNAPSHOT_CREATING)
		return call_fail_field(c, API_BUSY, field,
				       "the snapshot is still being made");
	if (snapshot->state == SNAPSHOT_FAILED)
		return call_fail_field(c, API_CONFLICT, field,
				       "the snapshot failed: %s",
				       snapshot->failure);
	return 0;
}

int snapshots_find_own(struct call *c, const char *name,
		       struct snapshot_row **out)
{
	const struct sandbox_row *row = c->sandbox;

	if (look_up(c, name, out) < 0)
		return -1;
	if (*out != NULL && strcmp((*out)->sandbox_id, row->id) != 0 &&
	    !slice_eq(slice_str((*out)->id), slice_str(row->origin)))
		*out = NULL;
	if (*out == NULL &&
	    snapshot_row_labelled(c->db, row->id, name, &c->arena, out,
				  &c->error) < 0)
		return -1;
	if (*out == NULL)
		return call_fail_field(
			c, API_NOT_FOUND, "snapshot_name",
			"the sandbox has no snapshot with that id, label or name");
	return check_ready(c, *out, "snapshot_name");
}

static const char *merge_env(struct call *c, const char *below,
			     const char *above)
{
	AUTO(json_freep)
	json_t *env = json_stored(below != NULL ? below : "{}");
	AUTO(json_freep) json_t *more = json_stored(above);

	json_object_update(env, more);
	return json_keep(&c->arena, env);
}

/* The operator's count too, as a key's terms may lend them. */
static bool is_template(const struct call *c, const char *name)
{
	const struct settings *s = c->server->settings;
	struct err ignored;

	return placement_finds(s, c->principal.tenant, name, &ignored) ||
	       placement_finds(s, VAULT_TENANT_DEFAULT, name, &ignored);
}

static bool differs(int64_t asked, int64_t had)
{
	return asked != 0 && asked != had;
}

int snapshots_read_template(struct call *c, struct sandbox_row *row,
			    struct snapshot_row **out)
{
	*out = NULL;
	if (row->template != NULL && look_up(c, row->template, out) < 0)
		return -1;

	/* Or a name could be taken now, to stand in for a template later. */
	if (*out != NULL && strcmp((*out)->id, row->template) != 0 &&
	    is_template(c, row->template))
		*out = NULL;

	const struct snapshot_row *from = *out;
	if (from == NULL && id_is("snap_", slice_str(row->template)))
		return call_fail_field(c, API_NOT_FOUND, "template",
				       "there is no such snapshot");
	if (from == NULL)
		return 0;
	if (check_right(c, from) < 0 || check_ready(c, from, "template") < 0)
		return -1;
	if (differs(row->vcpu, from->vcpu) ||
	    differs(row->memory_mib, from->memory_mib) ||
	    differs(row->disk_mib, from->disk_mib))
		return call_fail_field(
			c, API_PRECONDITION, "resources",
			"a sandbox made from a snapshot has that one's resources; name none");
	/*
	 * To a key's ceiling, one that is kept for all is a template by itself.
	 */
	if (from->tier != TIER_KEPT || is_callers(c, from))
		row->template = from->template;
	row->env = merge_env(c, from->env, row->env);
	return 0;
}

/*
 * A sandbox that runs falls back on its newest other snapshot, if it has one.
 */
static int release_head(struct call *c, const struct snapshot_row *snapshot)
{
	const struct snapshot_filter filter = {
		snapshot->tenant, snapshot->sandbox_id, .most = NEWEST_SEEN};
	struct sandbox_row *row = NULL;
	struct snapshot_row *other = NULL;

	if (sandbox_row_get(c->db, snapshot->sandbox_id, &c->arena, &row,
			    &c->error) < 0)
		return -1;
	if (row == NULL ||
	    !slice_eq(slice_str(row->head), slice_str(snapshot->id)))
		return 0;
	if (row->state != SANDBOX_RUNNING && row->state != SANDBOX_PAUSED)
		return call_fail(
			c, API_CONFLICT,
			"sandbox %s would come back from this snapshot; wake, start or delete it first",
			row->id);
	if (snapshot_row_list(c->db, &filter, &c->arena, &other, &c->error) < 0)
		return -1;
	while (other != NULL && other->state != SNAPSHOT_READY)
		other = other->next;
	row->head = other != NULL ? other->id : NULL;
	row->head_files_only = false;
	return sandbox_row_update(c->db, row, &c->error);
}

int snapshots_delete(struct call *c, struct snapshot_row *snapshot)
{
	if (snapshot->tier == TIER_KEPT &&
	    principal_ceiling(&c->principal, TERM_POLICY) != NULL &&
	    !is_callers(c, snapshot))
		return call_fail(
			c, API_FORBIDDEN,
			"a key with a ceiling cannot delete another key's snapshot");
	if (snapshot->state == SNAPSHOT_CREATING)
		return call_fail(c, API_BUSY,
				 "the snapshot is still being made");
	snapshot->listed = false;
	snapshot->purged = true;
	snapshot->name = NULL;
	if (snapshot_row_update(c->db, snapshot, &c->error) < 0)
		return -1;
	return release_head(c, snapshot);
}

static int check_quota(struct call *c)
{
	int64_t most = 0, count = 0;

	if (quota_of_objects(c, QUOTA_SNAPSHOTS, &most) < 0 ||
	    snapshot_row_count(c->db, c->principal.tenant, &count, &c->error) <
		    0)
		return -1;
	if (count < most)
		return 0;
	quota_refuse(c, QUOTA_SNAPSHOTS, most);
	return -1;
}

/*
 * A name holds for the whole tenant, so only the key that has it may move it.
 */
static int check_name(struct call *c, const char *name)
{
	struct snapshot_row *rival = NULL;
	struct slice text = slice_str(name);
	bool good = text.len > 0 && text.len <= TEMPLATE_NAME_MAX &&
		    ascii_is_alnum(text.ptr[0]) &&
		    !slice_starts(text, S("snap_"));

	for (size_t i = 0; i < text.len; i++)
		good &= ascii_is_alnum(text.ptr[i]) ||
			slice_has(S("._-:"), text.ptr[i]);
	if (!good)
		return call_fail_field(
			c, API_INVALID, "name",
			"name must be 1 to %d letters, digits and ._-:, begin with a letter or digit, and not with snap_",
			TEMPLATE_NAME_MAX);
	if (is_template(c, name))
		return call_fail_field(c, API_CONFLICT, "name",
				       "a template has that name");
	if (snapshot_row_rival(c->db, c->principal.tenant, name,
			       c->principal.key_id, &c->arena, &rival,
			       &c->error) < 0)
		return -1;
	if (rival != NULL)
		return call_fail_field(
			c, API_CONFLICT, "name",
			"snapshot %s, which another key made, has that name",
			rival->id);
	return 0;
}

/*
 * The snapshot that a sandbox at rest is in; NULL if it runs, or is going to.
 */
static int find_rest(struct call *c, struct snapshot_row **out)
{
	const struct sandbox_row *row = c->sandbox;
	struct operation_row *op = NULL;

	*out = NULL;
	if (row->aim != SANDBOX_SUSPENDED && row->aim != SANDBOX_STOPPED)
		return 0;
	if (operation_row_unfinished(c->db, row->id, &c->arena, &op,
				     &c->error) < 0)
		return -1;
	while (op != NULL && op->kind != OPERATION_ROLLBACK)
		op = op->next;
	if (row->passing != NULL || op != NULL)
		return call_fail(
			c, API_BUSY,
			"the sandbox is %s; try again when it has done",
			op != NULL ? "rolling back" : row->passing);
	if (row->head == NULL)
		return call_fail(
			c, API_CONFLICT,
			"the sandbox is %s, and nothing of it has been saved",
			sandbox_state_name(row->state));
	if (snapshot_row_get(c->db, row->head, &c->arena, out, &c->error) < 0)
		return -1;
	/* A fork that was killed early rests in one that was not yet made. */
	return *out != NULL ? check_ready(c, *out, "id") : 0;
}

static int promote(struct call *c, struct snapshot_row *head,
		   const struct snapshot_row *wish)
{
	bool renames = head->tier == TIER_KEPT && wish->name != NULL &&
		       !slice_eq(slice_str(head->name), slice_str(wish->name));

	if (strcmp(head->sandbox_id, c->sandbox->id) != 0 ||
	    (renames && (head->name != NULL || !is_callers(c, head))))
		return call_fail(
			c, API_CONFLICT,
			"the sandbox has not run since snapshot %s; use that, or start the sandbox first",
			head->id);
	head->listed = true;
	if (head->tier != TIER_KEPT) {
		head->tier = wish->tier;
		head->key_id = wish->key_id;
	}
	if (wish->label != NULL)
		head->label = wish->label;
	if (wish->name != NULL)
		head->name = wish->name;
	snapshots_date(head, c->sandbox);
	return snapshot_row_update(c->db, head, &c->error);
}

int sandboxes_checkpoint(struct call *c, const struct snapshot_row *wish,
			 struct operation_row **out)
{
	struct operation_row op = {.kind = OPERATION_CHECKPOINT,
				   .files_only = wish->files_only};
	struct snapshot_row *snapshot = NULL, asked = *wish;

	asked.key_id = c->principal.key_id;
	if ((wish->name != NULL && check_name(c, wish->name) < 0) ||
	    check_quota(c) < 0 || find_rest(c, &snapshot) < 0)
		return -1;
	if ((snapshot != NULL
		     ? promote(c, snapshot, &asked)
		     : snapshots_add(c->db, c->sandbox, &asked, &c->arena,
				     &snapshot, &c->error)) < 0)
		return -1;
	op.snapshot = snapshot->id;
	return sandboxes_request_as(c, &op, out);
}

/* What a fork has of its parent, but for what the snapshot gives it. */
static int inherit(struct call *c, struct sandbox_row *out)
{
	const struct sandbox_row *parent = c->sandbox;

	*out = (struct sandbox_row){
		.template = parent->template,
		.metadata = parent->metadata,
		.env = parent->env,
		.profiles = parent->profiles,
		.actions = parent->actions,
		.volumes = parent->volumes,
		.webhook_url = parent->webhook_url,
		.webhook_trusted = parent->webhook_trusted,
		.idle_pause_ms = parent->idle_pause_ms,
		.idle_sleep_ms = parent->idle_sleep_ms,
		.idle_suspend_ms = parent->idle_suspend_ms,
		.idle_delete_ms = parent->idle_delete_ms,
		.wakes_on = parent->wakes_on,
		.heeds = parent->heeds,
		.deadline_at = parent->deadline_ms > 0
				       ? now_ms() + parent->deadline_ms
				       : 0,
		.deadline_ms = parent->deadline_ms,
		.deadline_sleeps = parent->deadline_sleeps,
		.deadline_files_only = parent->deadline_files_only,
	};
	if (sandboxes_read_policy(c, out) < 0)
		return -1;
	return principal_may_use(c, out);
}

int sandboxes_fork(struct call *c, size_t count, struct fork **forks,
		   struct operation_row **out)
{
	const struct snapshot_row wish = {.tier = TIER_FORK};
	struct operation_row op = {.kind = OPERATION_FORK};
	struct snapshot_row *snapshot = NULL;
	struct sandbox_row child;

	if (inherit(c, &child) < 0 || find_rest(c, &snapshot) < 0)
		return -1;
	child.head_files_only = snapshot != NULL && c->sandbox->head_files_only;
	if (snapshot == NULL &&
	    snapshots_add(c->db, c->sandbox, &wish, &c->arena, &snapshot,
			  &c->error) < 0)
		return -1;
	op.snapshot = snapshot->id;
	if (sandboxes_request_as(c, &op, out) < 0)
		return -1;
	snapshots_shape(&child, snapshot);
	*forks = arena_alloc(&c->arena, count, sizeof(**forks));
	for (struct fork *f = *forks; f < *forks + count; f++) {
		f->row = sandboxes_new_row(c, &child);
		if (quota_admit(c, f->row) < 0 ||
		    sandboxes_insert(c, f->row, &f->creation) < 0)
			return -1;
	}
	return 0;
}
