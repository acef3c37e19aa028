/*
 * What is known of each snapshot; its contents are sandbox/snapshot.h's. Call
 * these inside a transaction. Whatever is read lives in the arena.
 */
#pragma once

#include "store/db.h"

/* Both are stored as these numbers. */
enum snapshot_state {
	SNAPSHOT_CREATING,
	SNAPSHOT_READY,
	SNAPSHOT_FAILED,
};

/* Why it was made, which says how long it stays. */
enum snapshot_tier {
	TIER_MANUAL,
	TIER_KEPT, /* a template: it outlives its sandbox, until it is deleted
		    */
	TIER_PERIODIC,
	TIER_RESUME, /* by a suspend or a stop */
	TIER_FORK,
};

/* Texts are NULL, and numbers 0, when unset. */
struct snapshot_row {
	const char *id, *tenant;
	const char *key_id; /* that asked for it, if it is a checkpoint */
	const char *sandbox_id;
	enum snapshot_state state;
	enum snapshot_tier tier;
	/*
	 * If not, it is deleted, and stays only while something refers to it.
	 */
	bool listed;
	bool purged; /* a user has deleted it, or its sandbox */
	bool files_only;
	const char *label, *name, *failure;
	int64_t size_bytes, stored_bytes, pause_ms;
	int64_t created_at, expires_at;

	/* As its sandbox had them. */
	const char *template, *template_source, *template_tenant;
	const char *template_digest, *runtime;
	int64_t vcpu, memory_mib, disk_mib;
	const char *env;	   /* left out of lists */
	struct snapshot_row *next; /* in a list */
};

MUST_CHECK int snapshot_row_insert(struct db *db, const struct snapshot_row *r,
				   struct err *e);
/* Writes all of it. One that is ready takes its name from any other. */
MUST_CHECK int snapshot_row_update(struct db *db, const struct snapshot_row *r,
				   struct err *e);
MUST_CHECK int snapshot_row_delete(struct db *db, const char *id,
				   struct err *e);

/* Of any tenant, listed or not. *out is NULL if there is none. */
MUST_CHECK int snapshot_row_get(struct db *db, const char *id, struct arena *a,
				struct snapshot_row **out, struct err *e);
/* The one that is ready, and has that name. */
MUST_CHECK int snapshot_row_named(struct db *db, const char *tenant,
				  const char *name, struct arena *a,
				  struct snapshot_row **out, struct err *e);

/* One of another key's that has that name, or is going to. */
MUST_CHECK int snapshot_row_rival(struct db *db, const char *tenant,
				  const char *name, const char *key_id,
				  struct arena *a, struct snapshot_row **out,
				  struct err *e);

/* The newest of a sandbox's that is ready, and has that label. */
MUST_CHECK int snapshot_row_labelled(struct db *db, const char *sandbox_id,
				     const char *label, struct arena *a,
				     struct snapshot_row **out, struct err *e);

struct snapshot_filter {
	const char *tenant;
	const char *sandbox_id; /* or NULL for any */
	unsigned tiers;		/* a bit for each; 0 for all */
	const char *below;	/* an id; or NULL */
	size_t most;
};

/* Those that are listed, newest first. */
MUST_CHECK int snapshot_row_list(struct db *db, const struct snapshot_filter *f,
				 struct arena *a, struct snapshot_row **out,
				 struct err *e);
/* How many of a tenant's were asked for one by one, as its quota counts. */
MUST_CHECK int snapshot_row_count(struct db *db, const char *tenant,
				  int64_t *out, struct err *e);

/*
 * These three unlist: one; a deleted sandbox's, returning how many; and those
 * whose time has come, unless a sandbox would come back from them.
 */
MUST_CHECK int snapshot_row_retire(struct db *db, const char *id,
				   struct err *e);
MUST_CHECK int snapshot_row_abandon(struct db *db, const char *sandbox_id,
				    struct err *e);
MUST_CHECK int snapshot_row_expire(struct db *db, int64_t now, struct err *e);
/* Some that are unlisted, and that no sandbox or operation refers to. */
MUST_CHECK int snapshot_row_unneeded(struct db *db, struct arena *a,
				     struct snapshot_row **out, struct err *e);
