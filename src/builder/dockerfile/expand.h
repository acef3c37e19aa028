/* Variables and quotes in a Dockerfile's words. Pure; distrusts its input. */
#pragma once

#include "base/err.h"
#include "sandbox/settings.h"

#define EXPANSION_MAX MIB
#define EXPANSION_TOTAL_MAX (16 * MIB)

/* Lists of NAME=VALUE. Getting gives NULL for a name that is not there. */
const char *variables_get(const struct strings *list, struct slice name);
void variables_set(struct strings *list, struct arena *a, struct slice name,
		   const char *value);

struct scope {
	const struct strings *env, *args; /* looked at in this order */
	char escape;
	struct arena *arena; /* for results */
	size_t *spent; /* on the values of variables, so far in the build */
};

/*
 * Removes quotes and escapes, and replaces $NAME, ${NAME}, ${NAME:-WORD},
 * ${NAME:+WORD} and ${NAME:?WORD}, the last three with or without the colon.
 */
MUST_CHECK int expand_word(const struct scope *s, struct slice word,
			   const char **out, struct err *e);
/* The same for the body of a here-document, in which quotes are text. */
MUST_CHECK int expand_document(const struct scope *s, struct slice body,
			       const char **out, struct err *e);
