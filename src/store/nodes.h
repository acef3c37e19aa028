/*
 * The nodes of a fleet, and what each has on its own disk. These tables exist
 * only in PostgreSQL, once a node has joined. Whatever is read lives in the
 * arena. The database's clock says which nodes seem well, and nothing that is
 * promised rests on it.
 */
#pragma once

#include "store/db.h"

struct node_row {
	const char *name;
	const char *term; /* of its lease; NULL if it has none */
	const char *address, *fingerprint; /* for other nodes */
	const char *runtimes;		   /* each between spaces */
	const char *version;
	int64_t number; /* the lowest that was free, from 1 */
	int64_t beat;	/* rises with each renewal */
	int64_t renewed_at, lease_ms;
	int64_t sandboxes_max, memory_mib_max;
	bool draining; /* by the operator's order */
	bool leaving;  /* its server is stopping */

	/* Only read. */
	bool answers;		       /* it has renewed lately */
	int64_t sandboxes, memory_mib; /* awake; in lists and candidates */
	struct node_row *next;
};

/* In a transaction that writes: makes the tables, or checks their format. */
MUST_CHECK int nodes_prepare(struct db *db, struct err *e);
MUST_CHECK int nodes_are_prepared(struct db *db, bool *out, struct err *e);

/* *out is NULL if there is none. */
MUST_CHECK int node_row_get(struct db *db, const char *name, struct arena *a,
			    struct node_row **out, struct err *e);
/* Among those with a lease. */
MUST_CHECK int node_row_of_fingerprint(struct db *db, const char *fingerprint,
				       struct arena *a, struct node_row **out,
				       struct err *e);
MUST_CHECK int node_row_of_term(struct db *db, const char *term,
				struct arena *a, struct node_row **out,
				struct err *e);
MUST_CHECK int node_row_of_number(struct db *db, int64_t number,
				  struct arena *a, struct node_row **out,
				  struct err *e);
MUST_CHECK int node_row_list(struct db *db, struct arena *a,
			     struct node_row **out, struct err *e);
/* Those that have a lease and do not answer, or have just lost it. */
MUST_CHECK int node_row_silent(struct db *db, struct arena *a,
			       struct node_row **out, struct err *e);
/* Whether no node with a lower number answers. */
MUST_CHECK int node_is_senior(struct db *db, int64_t number, bool *out,
			      struct err *e);

/* Also counts as a renewal. Returns 0 if the name has another term, else 1. */
MUST_CHECK int node_row_claim(struct db *db, const struct node_row *row,
			      struct err *e);
/* Needs no transaction. Returns 0 if the term is over, else 1. */
MUST_CHECK int node_renew(struct db *db, const char *term, bool leaving,
			  bool *draining, struct err *e);
/*
 * Ends the row's term unless it has been renewed since the row was read, and
 * leaves its sandboxes with no holder. Returns whether it did.
 */
MUST_CHECK int node_end_term(struct db *db, const struct node_row *row,
			     struct err *e);
MUST_CHECK int node_set_draining(struct db *db, const char *name, bool draining,
				 struct err *e);
MUST_CHECK int node_row_delete(struct db *db, const char *name, struct err *e);

struct node_template {
	const char *tenant, *name, *tag, *digest;
};

MUST_CHECK int node_template_set(struct db *db, const char *node,
				 const struct node_template *t, bool present,
				 struct err *e);
MUST_CHECK int node_templates_clear(struct db *db, const char *node,
				    struct err *e);

/* What a sandbox asks of a node. A NULL, or an empty part, asks nothing. */
struct node_need {
	struct node_template template; /* its digest may be the start of one */
	const char *runtime;
	bool prefers_microvm;
	const char *node;  /* no other will do */
	const char *first; /* is listed first if it is suitable */
	bool first_has_template;
	int64_t memory_mib;
};

/* A sample of the suitable nodes that take sandboxes, full or not. */
MUST_CHECK int node_row_candidates(struct db *db, const struct node_need *need,
				   size_t most, struct arena *a,
				   struct node_row **out, struct err *e);

/* A tenant's home has its volumes, and the templates that it builds by API. */
MUST_CHECK int node_row_home(struct db *db, const char *tenant, struct arena *a,
			     struct node_row **out, struct err *e);
/* Returns 0 if it has volumes at another, else 1. */
MUST_CHECK int node_set_home(struct db *db, const char *tenant,
			     const char *node, struct err *e);
/* Makes it the home of each tenant that has volumes and none. */
MUST_CHECK int node_house_volumes(struct db *db, const char *node,
				  struct err *e);
MUST_CHECK int node_count_volumes(struct db *db, const char *node, int64_t *out,
				  struct err *e);
