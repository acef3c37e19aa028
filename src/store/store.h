/*
 * What outlives every process. A store sees secrets only sealed, and what it
 * returns may have been tampered with. Calls block; a write that has returned
 * is on disk. Whatever is read lives in the caller's arena.
 */
#pragma once

#include "base/arena.h"
#include "base/err.h"

struct secret_row {
	const char *name;  /* unique within a tenant */
	const char *id;	   /* a UUID; likewise */
	const char *hosts; /* with commas; empty if it is not bound */
	struct slice sealed;
	/* NULL or empty if that is a value; else what describes the source. */
	const char *source;
	struct secret_row *next; /* in a list */
};

struct store {
	const struct store_ops *ops;
};

typedef int store_visit_fn(void *owner, const char *tenant,
			   const struct secret_row *row, struct err *e);

enum store_voice {
	STORE_ALOUD, /* other vaults hear of each change */
	STORE_QUIET, /* for one that changes nothing that a lease has */
};

struct store_ops {
	/* ERR_NOT_FOUND only if the store has no secrets either. */
	int (*seed_get)(struct store *s, struct arena *a, struct slice *sealed,
			struct err *e);
	/* Never replaces one. */
	int (*seed_put)(struct store *s, struct slice sealed, struct err *e);

	/* The row whose name or id is key, or NULL. */
	int (*secret_get)(struct store *s, const char *tenant, const char *key,
			  struct arena *a, struct secret_row **out,
			  struct err *e);
	/* All of a tenant's rows, by name. */
	int (*secret_list)(struct store *s, const char *tenant, struct arena *a,
			   struct secret_row **out, struct err *e);
	/* Adds the row, or replaces the one with its name. */
	int (*secret_put)(struct store *s, const char *tenant,
			  const struct secret_row *row, struct err *e);
	/* In a file, overwrites the row's bytes, as replacing it does. */
	int (*secret_delete)(struct store *s, const char *tenant,
			     const char *name, struct err *e);

	int (*visit_all)(struct store *s, store_visit_fn *visit, void *owner,
			 struct err *e);
	/*
	 * In one transaction, replaces the seed and visits each row of every
	 * tenant once. A visit may put its row again; if one fails, nothing
	 * changes.
	 */
	int (*reseal)(struct store *s, struct slice seed, store_visit_fn *visit,
		      void *owner, struct err *e);

	/*
	 * Between these, no other vault changes anything. The second commits if
	 * result is 0, and else undoes. They do not nest, nor hold a reseal.
	 */
	int (*begin)(struct store *s, enum store_voice voice, struct err *e);
	int (*end)(struct store *s, int result, struct err *e);

	/*
	 * Advisory, among vaults: returns 1 if the secret is now ours to renew,
	 * and 0 if it is another's. A claim ends with its vault.
	 */
	int (*claim)(struct store *s, const char *tenant, const char *name,
		     struct err *e);
	void (*disclaim)(struct store *s, const char *tenant, const char *name);

	void (*free)(struct store *s);
};

/* For AUTO(). NULL is harmless. */
static inline void store_freep(struct store **s)
{
	if (*s != NULL)
		(*s)->ops->free(*s);
	*s = NULL;
}

/*
 * Opens or creates a SQLite file and brings its schema up to date. Writes
 * nothing if it is. A newer schema, or another program's file, is refused.
 */
MUST_CHECK int store_open_sqlite(const char *path, struct store **out,
				 struct err *e);
