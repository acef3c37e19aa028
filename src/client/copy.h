/* What copying in either direction shares. */
#pragma once

#include <sys/types.h>

#include "client/api.h"

#define COPY_DEPTH_MAX 64

struct copy {
	struct api *api;
	const char *sandbox; /* its path */
	const char *user;    /* or NULL */
	mode_t umask;
	size_t files, folders, links, skipped;
};

/* POSTs files:VERB, as api_call() would. */
MUST_CHECK int copy_ask(struct copy *c, const char *verb, const char *path,
			json_t **out, struct err *e);
/* The entry of what path is, or leads to. */
MUST_CHECK int copy_stat(struct copy *c, const char *path, json_t **entry,
			 struct err *e);
/* The target for a file's content, for the caller to free(). */
MUST_CHECK char *copy_target(const struct copy *c, const char *path);
/* Says so, and lets the copy go on. Returns 0. */
int copy_skip(struct copy *c, const char *path, const char *why);

/*
 * Where cp(1) would put source: to, or if that is a folder, the same name in
 * it, unless source ends in "." or "..". For the caller to free().
 */
MUST_CHECK char *copy_destination(const char *source, const char *to,
				  bool to_is_folder);

/* "-" on this side is standard input, or standard output. */
MUST_CHECK int copy_in(struct copy *c, const char *from, const char *to,
		       struct err *e);
/* Believes no name, link or mode that comes from the sandbox. */
MUST_CHECK int copy_out(struct copy *c, const char *from, const char *to,
			struct err *e);
