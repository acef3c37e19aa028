/* How E2B's API shows a sandbox, and reads what its routes have in common. */
#pragma once

#include "server/e2b/access.h"

#define E2B_TIMEOUT_MS 300000 /* by default */

/*
 * What follows "PORT-ID." in a port's URL, for a client that calls us by this
 * authority. With `as_user`, an address gives a URL that needs no resolver.
 */
struct slice e2b_domain(struct arena *a, struct slice authority, bool as_user);

/* E2B has two states, and shows neither for a sandbox that has ended. */
enum e2b_state {
	E2B_RUNNING,
	E2B_PAUSED,
	E2B_GONE,
};

extern const char *const e2b_state_names[]; /* ends in NULL */

enum e2b_state e2b_state(const struct sandbox_row *row);

/* Its sizes; or this machine's, where it has no limit. */
struct e2b_size {
	int64_t cpus, memory_mib, disk_mib;
};

struct e2b_size e2b_size(const struct call *c, const struct sandbox_row *row);

/* What a client needs to use it, tokens included. */
json_t *e2b_describe_access(struct call *c, const struct e2b_row *e2b);
/* An entry of a list, with no token. */
json_t *e2b_describe(struct call *c, const struct sandbox_row *row,
		     const struct e2b_row *e2b);

/* On a worker: our name for a template or a snapshot, in its shortest form. */
const char *e2b_source_name(struct call *c, const char *id);

/* For each of these, a failure is the call's answer. */

/* In work(): its timeout runs out so long from now. It may have gone. */
MUST_CHECK int e2b_set_deadline(struct call *c, const char *sandbox_id,
				int64_t after_ms);

/*
 * Refuses a member that asks for something, unless it is among the names, which
 * spaces separate. null, [] and {} ask for nothing. `place` may be "".
 */
MUST_CHECK int e2b_only(struct call *c, json_t *object, const char *place,
			const char *names);
/* The optional member "metadata", which must hold only strings. */
MUST_CHECK int e2b_read_metadata(struct call *c, json_t *in, json_t **out);
/* The field timeout. *ms has the default; -1 if there is none. */
MUST_CHECK int e2b_read_timeout(struct call *c, int64_t *ms);
/* A number in the query. *out is left alone if it is absent. */
MUST_CHECK int e2b_read_number(struct call *c, const char *name, int64_t *out);

/* ?limit= and ?nextToken=, for a list whose places are fit for a header. */
struct e2b_page {
	size_t limit;
	const char *after; /* or NULL */
	const char *last;
};

/* Reads them, and makes an empty list the answer. */
MUST_CHECK int e2b_page_begin(struct call *c, struct e2b_page *out);
/* Takes the item. False if the page was full, so offer one more than fits. */
bool e2b_page_add(struct call *c, struct e2b_page *p, const char *place,
		  json_t *item);
