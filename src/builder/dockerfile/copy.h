/* The layer that a COPY, an ADD or a WORKDIR makes. It needs no sandbox. */
#pragma once

#include "builder/dockerfile/owner.h"
#include "builder/dockerfile/source.h"
#include "builder/draft.h"

struct copy_item {
	const char *name;    /* a pattern in the source, unless there is... */
	const char *content; /* ...this, for a file of that name */
};

struct copy {
	const struct source *source;
	const struct copy_item *items; /* with none, only the target is made */
	size_t nitems;
	const struct root *root; /* the template that it adds to */
	const char *target; /* from that root; a folder if it ends in a slash */
	/* NULL for root, or a template's or an archive's own */
	const struct owner *owner;
	const mode_t *mode; /* NULL to keep each file's */
	bool unpacks;	    /* archives that are named */
};

struct copy_result {
	char layer[DIGEST_SIZE]; /* a blob in the draft */
	/* The same for two layers that differ only in their files' times. */
	char fingerprint[DIGEST_SIZE];
};

MUST_CHECK int copy_make_layer(struct draft *draft, const struct copy *c,
			       struct copy_result *out, struct err *e);
