/* The kinds of binding, each in a kind_NAME.c. For src/policy only. */
#pragma once

#include "base/doc.h"
#include "policy/policy.h"

struct kind {
	const char *key; /* in a credential rule */
	bool is_list;	 /* the key holds a list of bindings, not one */
	bool is_login;	 /* it is alone in its rule, and on its port */

	/*
	 * Fills in the reference and what is the kind's own, from the arena. A
	 * login also sets the port, if the destination left that at 0.
	 */
	int (*read)(const struct doc *d, struct arena *arena, struct binding *b,
		    struct err *e);
	/* A JSON object, on one line, that read() takes back. */
	void (*write)(struct buf *out, const struct binding *b);
	/*
	 * Whether b does no more with a secret than the limit does. The two
	 * have the same reference, and compare equal. If NULL, that is enough.
	 */
	bool (*within)(const struct binding *b, const struct binding *limit);
};

extern const struct kind kind_header, kind_query, kind_certificate, kind_aws,
	kind_postgres, kind_smtp;
extern const struct kind *const binding_kinds[BINDING_KINDS];

/*
 * Orders by kind, then by header or parameter. A request gets only one of those
 * that compare equal: the earliest rule's.
 */
int binding_compare(const struct binding *a, const struct binding *b);

/* Its header, its parameter, or else its kind's key. */
const char *binding_name(const struct binding *b);

/* For write(): appends `lead`, which is JSON already, and a string. */
void kind_put(struct buf *out, const char *lead, const char *text);
