/* The state of a build, shared by the engine and the instructions. */
#pragma once

#include "builder/dockerfile/build.h"
#include "builder/dockerfile/expand.h"

struct build {
	struct draft *draft;
	const struct build_options *options;
	const struct dockerfile *file;
	struct stage *stages;
	size_t nstages;
	size_t steps_begun, steps_needed;
	struct strings args;	/* that come before the first FROM */
	struct template **held; /* all that it has opened */
	size_t nheld;
	size_t expanded; /* bytes */
	bool has_run;	 /* any sandbox */

	struct arena arena;
};

/* From one FROM to the next. */
struct stage {
	struct build *build;
	const struct step *steps; /* the first is the FROM */
	size_t nsteps;
	const char *name; /* or empty */
	bool needed;	  /* by the last one */

	/*
	 * A template of exactly its layers; of a step, unless it is borrowed.
	 */
	const struct template *root;
	bool borrowed;
	struct strings env, args, shell;
	const char *workdir, *user; /* or NULL */
	struct service_terms service;
};

void build_fini(struct build *b);

/* Carries out its FROM. */
MUST_CHECK int stage_begin(struct stage *s, struct err *e);
/* Makes a template of it as it stands. */
MUST_CHECK int stage_commit(const struct stage *s, const char *name,
			    struct template **out, struct err *e);

struct scope stage_scope(struct stage *s);
/* A manifest with nothing else. */
struct manifest stage_layers(const struct stage *s);
/* Closes t at the end of the build, and returns it. */
const struct template *build_hold(struct build *b, struct template *t);

/* Makes s->root a step, which has none of the accounts that templates get. */
MUST_CHECK int stage_settle(struct stage *s, struct err *e);
/* Its files, for the caller to root_close(). */
MUST_CHECK int stage_open(struct stage *s, struct root *out, struct err *e);

/* What a step is cached under: the layers below it, and these words. */
void stage_key(const struct stage *s, const struct strings *words,
	       char key[static DIGEST_SIZE]);
/* Moves on to the cached result of a step, if there is one to be used. */
bool stage_recall(struct stage *s, const char *key);
/*
 * Moves on by a layer in the draft, or by none if it is empty, and caches it.
 */
MUST_CHECK int stage_advance(struct stage *s, const char *key,
			     const char *layer, struct err *e);

/*
 * Sets *out to what the step's FROM or --from names: an earlier stage, or else
 * a template, pulled if need be.
 */
MUST_CHECK int stage_origin(struct stage *s, const struct step *step,
			    struct stage *out, struct err *e);
