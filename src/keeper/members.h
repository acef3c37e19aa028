/*
 * The keeper's end of wire/join.h: the terminals of a named sandbox, each with
 * one command. Our standard error is always one of theirs.
 */
#pragma once

#include "keeper/context.h"
#include "keeper/link.h"

#define MEMBERS_MAX 64

struct members;

struct members_site {
	const struct context *ctx;
	struct link *link;
	const char *runtime;
	const char *cwd; /* for a command that names none; or NULL */
	/* Once: the last command has ended so. It must not free the members. */
	void (*on_over)(void *owner, int status, const char *cause);
	void *owner;
};

/* Takes listener. What the site points to must last until members_close(). */
MUST_CHECK struct members *members_new(const struct members_site *site,
				       int listener);
/* Kills the commands, and admits no more. No callback follows. Idempotent. */
void members_close(struct members *all);
/*
 * Tells those who are left how the sandbox has ended, and after how many
 * denials. NULL is harmless.
 */
void members_free(struct members *all, int status, const char *cause,
		  uint64_t denials);
