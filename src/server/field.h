/*
 * Reading the fields of a request. A name may be a path, as "resources.vcpu".
 * A field that is absent or null leaves *out as it was, unless it is required.
 * A failure is the call's answer: 422 for the wrong shape and 400 for a wrong
 * value, with the field's name. What is read lasts as long as the call.
 */
#pragma once

#include "server/call.h"

struct field {
	const char *name;
	bool required;
	/*
	 * Of a number; or of the bytes, items or entries. A max of 0 is none.
	 */
	int64_t min, max;
	/* If not NULL, holds the last part of the name; else c->json does. */
	json_t *in;
};

#define POLICY_BYTES_MAX (128 * KIB)
#define DURATION_MAX_MS (UINT64_C(3650) * 86400000)

#define FIELD(...) (&(const struct field){__VA_ARGS__})

/* With no NUL in it. */
MUST_CHECK int field_string(struct call *c, const struct field *f,
			    const char **out);
MUST_CHECK int field_int(struct call *c, const struct field *f, int64_t *out);
MUST_CHECK int field_bool(struct call *c, const struct field *f, bool *out);
MUST_CHECK int field_object(struct call *c, const struct field *f,
			    json_t **out);
MUST_CHECK int field_array(struct call *c, const struct field *f, json_t **out);
/* An array of strings with no NUL, as a list that ends in NULL. */
MUST_CHECK int field_strings(struct call *c, const struct field *f,
			     struct strings *out);
/* One of some words, which end in NULL: its index. */
MUST_CHECK int field_choice(struct call *c, const struct field *f,
			    const char *const *words, int *out);
/* Such as "30s" or "1.5m", in milliseconds, as are min and max. */
MUST_CHECK int field_duration(struct call *c, const struct field *f,
			      int64_t *out);
/* An object of variables, within the API's limits, as K=V. */
MUST_CHECK int field_env(struct call *c, const struct field *f,
			 struct strings *out);
/* A network policy, as normalised JSON. */
MUST_CHECK int field_policy(struct call *c, const struct field *f,
			    const char **out);

/* ?limit= and ?cursor= */
struct page {
	size_t limit;
	const char *after; /* the place given to page_add() last; or NULL */
	json_t *data;	   /* the call's answer holds it */
	const char *last;
};

/* Reads them, and makes an empty page the answer. */
MUST_CHECK int page_begin(struct call *c, struct page *out);
/*
 * Takes the item, which has a place: a short text from which the list can go
 * on. False if the page was full, so offer one more than the limit.
 */
bool page_add(struct call *c, struct page *p, const char *place, json_t *item);
/* Fails unless the cursor, if there is one, is at an id with that prefix. */
MUST_CHECK int page_id(struct call *c, const struct page *p,
		       const char *prefix);
/*
 * The same for places that are numbers. The first gives `none` with no cursor.
 */
MUST_CHECK int page_number(struct call *c, const struct page *p, int64_t none,
			   int64_t *out);
bool page_add_numbered(struct call *c, struct page *p, int64_t place,
		       json_t *item);
