/* A snapshot's row through its life, for calls and rounds alike. */
#pragma once

#include "sandbox/vault.h"
#include "server/call.h"
#include "store/snapshots.h"
#include "wire/resident.h"

#define RETENTION_USUAL_MS (INT64_C(7) * 86400000)

struct vault_access snapshots_access(const struct server *s,
				     const char *tenant);

/* Adds one that is yet to be made, as sandboxes_checkpoint() reads `wish`. */
MUST_CHECK int snapshots_add(struct db *db, const struct sandbox_row *of,
			     const struct snapshot_row *wish, struct arena *a,
			     struct snapshot_row **out, struct err *e);

/* These change only the struct. */
void snapshots_complete(struct snapshot_row *snapshot,
			const struct sandbox_row *of,
			const struct resident_saved *saved);
void snapshots_fail(struct snapshot_row *snapshot, const char *cause);
/* Sets its expires_at, by its tier. */
void snapshots_date(struct snapshot_row *snapshot,
		    const struct sandbox_row *of);

/* Unlists those that the sandbox has made unasked, and can now do without. */
MUST_CHECK int snapshots_thin(struct db *db, const struct sandbox_row *of,
			      int64_t now, struct err *e);
/* Whether a periodic one stays, given when the one before it was made. */
bool snapshots_survives(int64_t created_at, int64_t older_at, int64_t now);

/*
 * In work(), for a new sandbox. If its template is a snapshot, gives it that
 * one's shape and *out; else *out is NULL.
 */
MUST_CHECK int snapshots_read_template(struct call *c, struct sandbox_row *row,
				       struct snapshot_row **out);
/* In work(): one that c->sandbox can go back to, by its id, label or name. */
MUST_CHECK int snapshots_find_own(struct call *c, const char *name,
				  struct snapshot_row **out);
/*
 * Gives it the snapshot's template, runtime and sizes, and makes that its head.
 */
void snapshots_shape(struct sandbox_row *row, const struct snapshot_row *from);
