/*
 * Values that a request gives outright for its header rules. Most are keys, so
 * each becomes a secret, bound to its host, for as long as a sandbox uses it.
 * None reaches server.db. A failure is the call's answer.
 */
#pragma once

#include "server/call.h"
#include "store/e2b.h"

/* Of their names. E2B's own names for secrets have no dot. */
#define HEADER_VALUE_PREFIX "e2b."

/* A zeroed one is empty. It lasts as long as its call. */
struct header_values {
	struct value_set set; /* whose id is NULL while it is empty */
	struct header_value *first;
	int64_t quota;
};

/* Copies the value, and gives the name that its secret will have. */
MUST_CHECK int header_values_add(struct call *c, struct header_values *v,
				 const char *host, struct slice value,
				 const char **name);

/* These three come in this order, and do nothing for one that is empty. */

/* In work(): so that they are removed again, whatever follows. */
MUST_CHECK int header_values_announce(struct call *c, struct header_values *v);
/* In slow(). */
MUST_CHECK int header_values_store(struct call *c,
				   const struct header_values *v);
/* In the transaction that has an e2b_row name the set, or gives up. */
MUST_CHECK int header_values_release(struct call *c, struct header_values *v);

/* Removes those that no sandbox uses any more. */
extern const struct part header_values_part;

/* A secret's name as E2B has it, in lower case. */
const char *e2b_secret_name(struct call *c, struct slice name);
