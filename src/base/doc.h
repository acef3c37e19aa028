/*
 * JSON and YAML as one tree that remembers where each value was written. The
 * text is distrusted: its size, its depth and what its aliases expand to are
 * bounded, and duplicate keys are refused. Link with doc_dep.
 *
 * A scalar stays text until its reader says what it should be, so that `no`,
 * `on` and `1.10` mean what they look like.
 */
#pragma once

#include "base/arena.h"
#include "base/err.h"

#define DOC_TEXT_MAX MIB /* also of all scalars, once aliases are expanded */
#define DOC_NODES_MAX 100000
#define DOC_DEPTH_MAX 32

enum doc_kind {
	DOC_NULL, /* null, ~, or nothing at all */
	DOC_SCALAR,
	DOC_LIST,
	DOC_MAP,
};

struct doc {
	enum doc_kind kind;
	unsigned line;	  /* from 1; of its key, if it has one */
	const char *key;  /* if its parent is a map */
	const char *text; /* of a scalar or a null: UTF-8 without NUL */
	size_t count;	  /* of children */
	struct doc *parent, *first, *next;
};

/*
 * Reads one document into the arena; an empty one is DOC_NULL. A byte order
 * mark, UTF-16, CRLF and tabs for indentation make no difference.
 */
MUST_CHECK int doc_parse(struct slice text, struct arena *arena,
			 const struct doc **out, struct err *e);

/* The value of a key, or NULL if it is absent or null, or map is. */
const struct doc *doc_get(const struct doc *map, const char *key);

/* The first value whose key is not among keys, which end with NULL; or NULL. */
const struct doc *doc_stray(const struct doc *map, const char *const *keys);

/* The first child, for: for (n = doc_first(d); n != NULL; n = n->next) */
static inline const struct doc *doc_first(const struct doc *d)
{
	return d != NULL ? d->first : NULL;
}

/*
 * Each of these fails as doc_fail() does unless the node is what it asks for.
 * keys ends with NULL; any other key is an error that suggests the nearest.
 */
MUST_CHECK int doc_map(const struct doc *d, const char *const *keys,
		       struct err *e);
MUST_CHECK int doc_require(const struct doc *map, const char *key,
			   const struct doc **out, struct err *e);
MUST_CHECK int doc_list(const struct doc *d, struct err *e);
MUST_CHECK int doc_string(const struct doc *d, const char **out, struct err *e);
/* A string in which no-break spaces, curly quotes and the like are mistakes. */
MUST_CHECK int doc_plain(const struct doc *d, const char **out, struct err *e);
MUST_CHECK int doc_uint(const struct doc *d, uint64_t min, uint64_t max,
			uint64_t *out, struct err *e);
/* true, on or yes; false, off or no. */
MUST_CHECK int doc_bool(const struct doc *d, bool *out, struct err *e);
/* One of some words, which end with NULL, in any case. Returns its index. */
MUST_CHECK int doc_choice(const struct doc *d, const char *const *words,
			  struct err *e);

/* Puts "line 4: egress.allow[0].domain: " before what *e says. */
void doc_locate(const struct doc *d, struct err *e);
/* Both are worth -1. The second sets ERR_INVALID. */
#define doc_wrap(d, e) (doc_locate(d, e), -1)
#define doc_fail(d, e, ...)                                                    \
	(err_fill(e, ERR_INVALID, __VA_ARGS__), doc_wrap(d, e))
