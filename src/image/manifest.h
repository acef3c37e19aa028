/*
 * What a template is made of. The digest of its text names the template. The
 * values come from images and Dockerfiles, and are distrusted.
 */
#pragma once

#include "base/arena.h"
#include "base/buf.h"
#include "base/err.h"
#include "image/digest.h"

#define MANIFEST_LAYERS_MAX 256
#define MANIFEST_ENV_MAX 256
#define MANIFEST_TEXT_MAX (256 * KIB)

/* For the sandboxes of the E2B API. What is not given is NULL or 0. */
struct service_terms {
	const char *start, *ready; /* see image/start.h */
	uint32_t cpus, memory_mib;
};

/* Starts zeroed. It borrows its strings, so a copy can be changed freely. */
struct manifest {
	/* Digests of tar archives, compressed or not; the lowest first. */
	const char *layers[MANIFEST_LAYERS_MAX];
	size_t layer_count;
	const char *env[MANIFEST_ENV_MAX + 1]; /* K=V, up to a NULL */
	const char *workdir;		       /* or NULL */
	const char *user; /* whom build steps run as; or NULL */
	struct service_terms service;
	bool step; /* of a build: it is given no account "user" */
};

MUST_CHECK int manifest_add_layer(struct manifest *m, const char *digest,
				  struct err *e);
/* Takes K=V, in place of any earlier value of K. */
MUST_CHECK int manifest_set_env(struct manifest *m, const char *pair,
				struct err *e);

MUST_CHECK int manifest_write(const struct manifest *m, struct buf *out,
			      struct err *e);
/* The strings go into the arena. */
MUST_CHECK int manifest_parse(struct slice text, struct arena *arena,
			      struct manifest *out, struct err *e);
