#include "server/lasting/snapshot_routes.h"

#include "server/field.h"
#include "server/sandboxes.h"

static json_t *describe_amount(const struct snapshot_row *r, int64_t n)
{
	return r->state == SNAPSHOT_READY ? json_integer(n) : json_null();
}

static json_t *describe(const struct snapshot_row *r)
{
	static const char *const states[] = {"creating", "ready", "failed"};
	static const char *const tiers[] = {"manual", "kept", "periodic",
					    "resume", "fork"};

	return json_pack(
		"{ss ss ss ss ss? ss? ss so so so s{so so so} ss? ss? ss? so so so}",
		"id", r->id, "sandbox_id", r->sandbox_id, "snapshot_type",
		r->files_only ? "disk" : "full", "state", states[r->state],
		"label", r->label, "name", r->name, "retention_tier",
		tiers[r->tier], "size_bytes", describe_amount(r, r->size_bytes),
		"stored_bytes", describe_amount(r, r->stored_bytes), "pause_ms",
		describe_amount(r, r->pause_ms), "resources", "vcpu",
		json_count(r->vcpu), "memory_mib", json_count(r->memory_mib),
		"disk_mib", json_count(r->disk_mib), "template", r->template,
		"template_digest", r->template_digest, "runtime", r->runtime,
		"failure_reason", json_text(r->failure), "created_at",
		json_time(r->created_at), "expires_at",
		json_time(r->expires_at));
}

int snapshot_routes_list(struct call *c)
{
	struct snapshot_filter filter = {c->principal.tenant,
					 c->sandbox != NULL ? c->sandbox->id
							    : NULL};
	struct snapshot_row *r = NULL;
	struct page page;

	if (page_begin(c, &page) < 0 || page_id(c, &page, "snap_") < 0)
		return -1;
	filter.below = page.after;
	filter.most = page.limit + 1;
	if (snapshot_row_list(c->db, &filter, &c->arena, &r, &c->error) < 0)
		return -1;
	for (; r != NULL; r = r->next)
		page_add(c, &page, r->id, describe(r));
	return 0;
}

static int find(struct call *c, struct snapshot_row **out)
{
	const char *id = NULL;

	if (c->sandbox == NULL)
		return snapshots_find(c, call_parameter(c, "snapshot"), out);
	if (call_id(c, "snapshot_id", "snap_", &id) < 0 ||
	    snapshots_find(c, id, out) < 0)
		return -1;
	if (strcmp((*out)->sandbox_id, c->sandbox->id) != 0)
		return call_fail(c, API_NOT_FOUND, "there is no such snapshot");
	return 0;
}

int snapshot_routes_get(struct call *c)
{
	struct snapshot_row *r = NULL;

	return find(c, &r) < 0 ? -1 : call_answer(c, 200, describe(r));
}

int snapshot_routes_delete(struct call *c)
{
	struct snapshot_row *r = NULL;

	if (find(c, &r) < 0 || snapshots_delete(c, r) < 0)
		return -1;
	return call_answer(c, 204, NULL);
}
