#include "server/lasting/snapshots.h"

#define HOUR_MS INT64_C(3600000)
#define DAY_MS (24 * HOUR_MS)
#define FAILED_KEPT_MS HOUR_MS
#define NEWEST_KEPT 2 /* the last, and one for if that is damaged */
#define THINNED_MAX 10000

struct vault_access snapshots_access(const struct server *s, const char *tenant)
{
	return (struct vault_access){s->settings->home.path,
				     s->settings->master_key_file, tenant};
}

static void describe(struct snapshot_row *snapshot,
		     const struct sandbox_row *of)
{
	snapshot->template = of->template;
	snapshot->template_source = of->template_source;
	snapshot->template_tenant = of->template_tenant;
	snapshot->template_digest = of->template_digest;
	snapshot->runtime = of->runtime;
	snapshot->vcpu = of->vcpu;
	snapshot->memory_mib = of->memory_mib;
	snapshot->disk_mib = of->disk_mib;
	snapshot->env = of->env;
}

void snapshots_shape(struct sandbox_row *row, const struct snapshot_row *from)
{
	row->template_source = from->template_source;
	row->template_tenant = from->template_tenant;
	row->template_digest = from->template_digest;
	row->runtime = from->runtime;
	row->vcpu = from->vcpu;
	row->memory_mib = from->memory_mib;
	row->disk_mib = from->disk_mib;
	row->head = row->origin = from->id;
}

int snapshots_add(struct db *db, const struct sandbox_row *of,
		  const struct snapshot_row *wish, struct arena *a,
		  struct snapshot_row **out, struct err *e)
{
	char *id = arena_alloc(a, 1, ID_SIZE);

	id_new("snap_", id);
	*out = arena_alloc(a, 1, sizeof(**out));
	**out = (struct snapshot_row){
		id,
		of->tenant,
		wish->key_id,
		of->id,
		.tier = wish->tier,
		.listed = true,
		.files_only = wish->files_only || !of->saves_memory,
		.label = wish->label,
		.name = wish->name,
		.created_at = now_ms(),
	};
	describe(*out, of);
	return snapshot_row_insert(db, *out, e);
}

void snapshots_date(struct snapshot_row *snapshot, const struct sandbox_row *of)
{
	int64_t life_ms =
		of->retention_ms > 0 ? of->retention_ms : RETENTION_USUAL_MS;

	snapshot->expires_at =
		snapshot->tier == TIER_KEPT ? 0 : now_ms() + life_ms;
}

void snapshots_complete(struct snapshot_row *snapshot,
			const struct sandbox_row *of,
			const struct resident_saved *saved)
{
	describe(snapshot, of); /* which may not have run when it was asked */
	snapshots_date(snapshot, of);
	snapshot->state = SNAPSHOT_READY;
	snapshot->files_only = !saved->full;
	snapshot->size_bytes = (int64_t)saved->size_bytes;
	snapshot->stored_bytes = (int64_t)saved->stored_bytes;
	snapshot->pause_ms = (int64_t)saved->pause_ms;
}

void snapshots_fail(struct snapshot_row *snapshot, const char *cause)
{
	snapshot->state = SNAPSHOT_FAILED;
	snapshot->failure = cause;
	snapshot->expires_at = now_ms() + FAILED_KEPT_MS;
}

/*
 * All of the last hour, the first of each hour for a day, and then the first of
 * each day. The periods are fixed, so the one that is kept does not change.
 */
bool snapshots_survives(int64_t created_at, int64_t older_at, int64_t now)
{
	int64_t period = now - created_at < DAY_MS ? HOUR_MS : DAY_MS;

	return now - created_at < HOUR_MS ||
	       created_at / period != older_at / period;
}

static struct snapshot_row *next_ready(struct snapshot_row *r)
{
	while (r != NULL && r->state != SNAPSHOT_READY)
		r = r->next;
	return r;
}

static int thin(struct db *db, const struct sandbox_row *of,
		enum snapshot_tier tier, int64_t now, struct err *e)
{
	const struct snapshot_filter filter = {of->tenant, of->id, 1u << tier,
					       .most = THINNED_MAX};
	AUTO(arena_fini) struct arena a = {0};
	struct snapshot_row *r = NULL;
	size_t newer = 0;

	if (snapshot_row_list(db, &filter, &a, &r, e) < 0)
		return -1;
	for (r = next_ready(r); r != NULL; r = next_ready(r->next), newer++) {
		const struct snapshot_row *older = next_ready(r->next);
		bool stays = tier != TIER_PERIODIC
				     ? newer < NEWEST_KEPT
				     : older == NULL ||
					       snapshots_survives(
						       r->created_at,
						       older->created_at, now);

		if (!stays &&
		    !slice_eq(slice_str(r->id), slice_str(of->head)) &&
		    snapshot_row_retire(db, r->id, e) < 0)
			return -1;
	}
	return 0;
}

int snapshots_thin(struct db *db, const struct sandbox_row *of, int64_t now,
		   struct err *e)
{
	if (thin(db, of, TIER_RESUME, now, e) < 0 ||
	    thin(db, of, TIER_FORK, now, e) < 0)
		return -1;
	return thin(db, of, TIER_PERIODIC, now, e);
}
