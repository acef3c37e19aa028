/*
 * What E2B's API knows of a sandbox beyond its row, and of a secret beyond the
 * vault. Call these inside a transaction. Whatever is read lives in the arena.
 */
#pragma once

#include "store/db.h"

extern const char e2b_tables_1[];

/* It goes with its sandbox's row. */
struct e2b_row {
	const char *sandbox_id;
	const char *template_id; /* as the caller named it */
	/* Kept as they are: a connect answers with them, and one signs URLs. */
	const char *token;
	const char *traffic_token; /* NULL if its ports are public */
	const char *mask_host;	   /* for Host, with "${PORT}"; or NULL */
	const char *settings;	   /* JSON: what was asked, to be shown again */
	const char *user;	   /* its template's default; or NULL */
	const char *value_set;	   /* that its policy uses; or NULL */
	struct e2b_row *next;	   /* in a list */
};

MUST_CHECK int e2b_row_insert(struct db *db, const struct e2b_row *row,
			      const char *token_hash, struct err *e);
/* Writes the settings and the value set. */
MUST_CHECK int e2b_row_update(struct db *db, const struct e2b_row *row,
			      struct err *e);
/* Of any tenant. *out is NULL if there is none. */
MUST_CHECK int e2b_row_get(struct db *db, const char *sandbox_id,
			   struct arena *a, struct e2b_row **out,
			   struct err *e);
MUST_CHECK int e2b_row_by_token(struct db *db, const char *token_hash,
				struct arena *a, struct e2b_row **out,
				struct err *e);
/* Every tenant's, each with only its id and token. */
MUST_CHECK int e2b_row_tokens(struct db *db, struct arena *a,
			      struct e2b_row **out, struct err *e);

/*
 * The header values of one request, which the vault holds as `count` secrets.
 * They stay while a sandbox uses the set, and in any case until held_until.
 */
struct value_set {
	const char *id, *tenant;
	int64_t count, held_until;
	struct value_set *next; /* in a list */
};

MUST_CHECK int value_set_put(struct db *db, const struct value_set *set,
			     struct err *e);
MUST_CHECK int value_set_delete(struct db *db, const char *id, struct err *e);
/* Some of those that need not stay. */
MUST_CHECK int value_set_unused(struct db *db, int64_t now, struct arena *a,
				struct value_set **out, struct err *e);

/* What the vault does not keep of a secret. */
struct secret_note {
	const char *tenant, *id;
	const char *metadata; /* JSON */
	int64_t version, created_at, updated_at;
};

/* By its tenant and id. Leaves the rest alone if there is none. */
MUST_CHECK int secret_note_get(struct db *db, struct arena *a,
			       struct secret_note *note, struct err *e);
MUST_CHECK int secret_note_put(struct db *db, const struct secret_note *note,
			       struct err *e);
MUST_CHECK int secret_note_delete(struct db *db, const struct secret_note *note,
				  struct err *e);
