/* E2B's snapshots: ours of the tier that is kept, which serve as templates. */
#include "server/e2b/view.h"
#include "server/e2b_templates/routes.h"
#include "server/field.h"
#include "server/sandboxes.h"

#define NAME_LEN_MAX 128

struct saving {
	struct snapshot_row wish;
	struct operation_row *op;
};

static json_t *describe(const char *id, const char *name)
{
	return json_pack("{ss s[s*]}", "snapshotID", id, "names", name);
}

static int read_name(struct call *c, const char **out)
{
	const char *name = NULL;

	if (field_string(c, FIELD("name", false, 1, NAME_LEN_MAX), &name) < 0)
		return -1;
	if (name == NULL)
		return 0;
	for (const char *p = name; *p != '\0'; p++)
		if (!ascii_is_alnum((uint8_t)*p) &&
		    (p == name || strchr("._-:", *p) == NULL))
			return call_fail(
				c, API_INVALID,
				"name must be NAME or NAME:TAG, of letters, digits, \".\", \"_\" and \"-\"");
	*out = e2b_source_name(c, name);
	/* The name serves as a template's, and is taken from whatever has it.
	 */
	return templates_may_change(c);
}

static int save(struct call *c)
{
	struct saving *s = c->state = arena_alloc(&c->arena, 1, sizeof(*s));
	bool can = c->sandbox->saves_memory, memory = can;

	if (e2b_only(c, c->json, "", "name memory") < 0 ||
	    field_bool(c, FIELD("memory"), &memory) < 0 ||
	    read_name(c, &s->wish.name) < 0)
		return -1;
	if (memory && !can)
		return call_fail(
			c, API_INVALID,
			"the %s runtime saves files but not memory; leave memory out, or serve with --runtime qemu or firecracker",
			c->sandbox->runtime);
	s->wish.files_only = !memory;
	s->wish.tier = TIER_KEPT;
	return sandboxes_checkpoint(c, &s->wish, &s->op);
}

static void on_saved(struct call *c)
{
	const struct saving *s = c->state;

	call_answer(c, 201, describe(s->op->snapshot, s->wish.name));
}

static void await_saving(struct call *c)
{
	sandboxes_when_done(c, ((struct saving *)c->state)->op, on_saved);
}

/* Returns 0 and sets *out, which is NULL if there is none. */
static int find(struct call *c, const char *id, struct snapshot_row **out)
{
	if (snapshots_find(c, e2b_source_name(c, id), out) == 0)
		return 0;
	*out = NULL;
	return c->reply.status == 404 ? 0 : -1;
}

static bool is_shown(const struct snapshot_row *row, const char *sandbox_id)
{
	return row->state == SNAPSHOT_READY && row->tier == TIER_KEPT &&
	       (sandbox_id == NULL ||
		slice_eq(slice_str(row->sandbox_id), slice_str(sandbox_id)));
}

static int list(struct call *c)
{
	const char *of = call_query(c, "sandboxID"),
		   *name = call_query(c, "name");
	struct snapshot_filter filter = {c->principal.tenant,
					 .tiers = 1 << TIER_KEPT};
	struct snapshot_row *row = NULL;
	struct e2b_page page;
	char id[ID_SIZE];

	if ((name != NULL && find(c, name, &row) < 0) ||
	    e2b_page_begin(c, &page) < 0)
		return -1;
	if (of != NULL && !e2b_id_read(slice_str(of), id))
		return 0;
	filter.sandbox_id = of != NULL ? id : NULL;
	filter.below = page.after;
	filter.most = 2 * page.limit + 1; /* some may not be ready */
	if (name == NULL &&
	    snapshot_row_list(c->db, &filter, &c->arena, &row, &c->error) < 0)
		return -1;
	for (; row != NULL; row = row->next)
		if (is_shown(row, filter.sandbox_id) &&
		    !e2b_page_add(c, &page, row->id,
				  describe(row->id, row->name)))
			break;
	return 0;
}

static int delete_snapshot(struct call *c)
{
	struct snapshot_row *row = NULL;

	if (find(c, call_parameter(c, "name"), &row) < 0 ||
	    (row != NULL && snapshots_delete(c, row) < 0))
		return -1;
	c->state = row;
	return call_answer(c, 204, NULL);
}

static int delete_template(struct call *c)
{
	return c->state == NULL
		       ? e2b_template_delete(c, call_parameter(c, "name"))
		       : 0;
}

static void collect(struct call *c)
{
	snapshots_collect(c->server);
}

const struct route e2b_snapshot_routes[] = {
	{"POST", "/sandboxes/{id}/snapshots", ACCESS_E2B_KEY, BODY_JSON,
	 .of_sandbox = true, .work = save, .then = await_saving},
	{"GET", "/snapshots", ACCESS_E2B_KEY, .work = list},
	{"DELETE", "/templates/{name}", ACCESS_E2B_KEY, .work = delete_snapshot,
	 .slow = delete_template, .then = collect},
	{0},
};
