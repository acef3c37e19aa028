/* The server's volumes, and the sandboxes that mount them. */
#pragma once

#include "store/sandboxes.h"

extern const char volume_tables_1[];

struct volume_row {
	const char *id, *tenant, *name;
	const char *salt;	 /* its tokens are derived from this */
	struct volume_row *next; /* in a list */
};

MUST_CHECK int volume_row_insert(struct db *db, const struct volume_row *row,
				 struct err *e);
/* *out is NULL if there is none. The first is of any tenant. */
MUST_CHECK int volume_row_get(struct db *db, const char *id, struct arena *a,
			      struct volume_row **out, struct err *e);
MUST_CHECK int volume_row_named(struct db *db, const char *tenant,
				const char *name, struct arena *a,
				struct volume_row **out, struct err *e);
/* Oldest first. The tenant's quota bounds it. */
MUST_CHECK int volume_row_list(struct db *db, const char *tenant,
			       struct arena *a, struct volume_row **out,
			       struct err *e);

/*
 * A condemned volume has no name, and is none of the above. Its row stays until
 * its files have gone.
 */
MUST_CHECK int volume_row_condemn(struct db *db, const char *id, struct err *e);
MUST_CHECK int volume_row_condemned(struct db *db, struct arena *a,
				    struct volume_row **out, struct err *e);
MUST_CHECK int volume_row_delete(struct db *db, const char *id, struct err *e);

/*
 * A sandbox that mounts it, and has neither failed nor been told to go; or
 * NULL. A microVM comes before any other. `except` is an id, or "".
 */
MUST_CHECK int volume_holder(struct db *db, const struct volume_row *volume,
			     const char *except, struct arena *a,
			     struct sandbox_row **out, struct err *e);

/* The hash of an API key that has not been revoked; or NULL. */
MUST_CHECK int volume_key_hash(struct db *db, const char *tenant,
			       const char *key_id, struct arena *a,
			       const char **out, struct err *e);
