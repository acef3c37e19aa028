/*
 * API keys, tenants' quotas and egress profiles in server.db. Call these inside
 * a transaction. Whatever is read lives in the arena.
 */
#pragma once

#include "store/db.h"

/* What the operator may say of a key. */
enum key_term {
	TERM_TEMPLATE,	    /* an array of names, the default first */
	TERM_POLICY,	    /* the default; and the ceiling, but for the next */
	TERM_CEILING,	    /* a policy */
	TERM_ACTION,	    /* an array of names */
	TERM_WEBHOOK_URL,   /* a string */
	TERM_DEFAULTS_ONLY, /* true */
	TERM_ALL_METRICS,   /* true */
	TERMS,
};

struct key_terms {
	const char *json[TERMS]; /* each NULL if unset */
};

struct key_row {
	const char *id, *tenant, *name;
	int64_t created_at, revoked_at; /* milliseconds since 1970, or 0 */
	struct key_terms terms;
	struct key_row *next; /* in a list */
};

/* Also makes the key's tenant, if it is new. */
MUST_CHECK int key_row_insert(struct db *db, const struct key_row *row,
			      const char *hash, struct err *e);
/* Writes the terms, and when it was revoked. */
MUST_CHECK int key_row_update(struct db *db, const struct key_row *row,
			      struct err *e);
/* *out is NULL if there is none. */
MUST_CHECK int key_row_by_hash(struct db *db, const char *hash, struct arena *a,
			       struct key_row **out, struct err *e);
/* All, oldest first. */
MUST_CHECK int key_row_list(struct db *db, struct arena *a,
			    struct key_row **out, struct err *e);

enum quota {
	QUOTA_SANDBOXES,
	QUOTA_VCPU,
	QUOTA_MEMORY_MIB,
	QUOTA_DISK_MIB,
	QUOTA_SECRETS,
	QUOTA_PROFILES,
	QUOTA_SNAPSHOTS,
	QUOTA_VOLUMES,
	QUOTAS,
};

#define QUOTA_UNSET (-1)

struct tenant_row {
	const char *name;
	int64_t quotas[QUOTAS];
	struct tenant_row *next; /* in a list */
};

/* A tenant that was never stored has no quota set. */
MUST_CHECK int tenant_row_get(struct db *db, const char *name,
			      struct tenant_row *out, struct err *e);
MUST_CHECK int tenant_row_put(struct db *db, const struct tenant_row *row,
			      struct err *e);
/* All, by name. */
MUST_CHECK int tenant_row_list(struct db *db, struct arena *a,
			       struct tenant_row **out, struct err *e);

struct profile_row {
	const char *tenant, *name;
	bool is_default;
	const char *allow, *exemptions; /* JSON arrays of selectors */
	int64_t created_at, updated_at;
	struct profile_row *next; /* in a list */
};

/* *out is NULL if there is none. */
MUST_CHECK int profile_row_get(struct db *db, const char *tenant,
			       const char *name, struct arena *a,
			       struct profile_row **out, struct err *e);
MUST_CHECK int profile_row_put(struct db *db, const struct profile_row *row,
			       struct err *e);
/* Returns how many it deleted. */
MUST_CHECK int profile_row_delete(struct db *db, const char *tenant,
				  const char *name, struct err *e);
/* By name, from after that one, which may be empty. */
MUST_CHECK int profile_row_list(struct db *db, const char *tenant,
				const char *after, size_t most, struct arena *a,
				struct profile_row **out, struct err *e);
/* Those that are defaults, by name. */
MUST_CHECK int profile_row_defaults(struct db *db, const char *tenant,
				    struct arena *a, struct profile_row **out,
				    struct err *e);
MUST_CHECK int profile_row_count(struct db *db, const char *tenant,
				 int64_t *out, struct err *e);
