/* What COPY and ADD read from: a build's context, or another template. */
#pragma once

#include "builder/dockerfile/ignore.h"
#include "builder/dockerfile/place.h"

struct source {
	struct root root;
	char *path; /* of a context, through no link */
	struct ignore ignore;
};

/*
 * Opens a context, with the rules of DOCKERFILE.dockerignore or else its own.
 * *out needs source_close() whatever the result.
 */
MUST_CHECK int source_open_context(const char *folder, const char *dockerfile,
				   const struct settings *settings,
				   struct source *out, struct err *e);
/*
 * Reads a file of the host's. If it lies in the context, its links stay there.
 */
MUST_CHECK int source_read_file(const struct source *s, const char *path,
				struct buf *out, struct err *e);
void source_close(struct source *s);

enum source_verdict {
	SOURCE_TAKE,
	SOURCE_SEARCH, /* not this folder, but perhaps something in it */
	SOURCE_LEAVE,
};

/* For a clean path. No rule brings back a hidden file. */
enum source_verdict source_judge(const struct source *s, const char *path,
				 const struct stat *st);
