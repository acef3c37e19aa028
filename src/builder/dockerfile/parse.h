/*
 * Dockerfile syntax: text to steps. What the steps mean is the engine's
 * business. Pure, and distrusts its input.
 */
#pragma once

#include "base/err.h"
#include "sandbox/settings.h"

#define DOCKERFILE_MAX MIB
#define DOCKERFILE_STEPS_MAX 1000
#define STEP_DOCUMENTS_MAX 16

/* A here-document. */
struct document {
	const char *marker; /* as written: <<-"EOF" */
	const char *name;   /* EOF */
	const char *body;
	bool expands; /* its name has no quotes */
};

/* Every text is as written, with no variable expanded. */
struct step {
	unsigned line;
	const char *keyword;  /* in capitals */
	struct strings flags; /* NAME[=VALUE], without dashes */
	const char *text;     /* the rest, with continued lines joined */
	bool is_list;	      /* the text is a JSON list of strings... */
	struct strings list;  /* ...these */
	struct document *documents;
	size_t ndocuments;
};

struct dockerfile {
	struct step *steps;
	size_t nsteps;
	char escape;
	struct arena arena; /* holds the above */
};

/* *out needs dockerfile_fini() whatever the result. Errors name the line. */
MUST_CHECK int dockerfile_parse(struct slice text, struct dockerfile *out,
				struct err *e);
void dockerfile_fini(struct dockerfile *d);

/*
 * Takes the next word from *rest, as written: white space ends it, but not
 * inside quotes or ${}, or after the escape. Empty at the end.
 */
struct slice dockerfile_word(struct slice *rest, char escape);

/* Some editors put one before UTF-8. */
struct slice without_byte_order_mark(struct slice text);
