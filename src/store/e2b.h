/*
 * What E2B's API knows of a sandbox beyond its row. Call these inside a
 * transaction. Whatever is read lives in the arena.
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
	struct e2b_row *next;	   /* in a list */
};

MUST_CHECK int e2b_row_insert(struct db *db, const struct e2b_row *row,
			      const char *token_hash, struct err *e);
/* Writes the settings. */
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
