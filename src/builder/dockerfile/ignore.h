/* The rules of a .dockerignore file. Pure, and distrusts its input. */
#pragma once

#include "sandbox/settings.h"

#define IGNORE_MAX (256 * KIB)

/* A zeroed one ignores nothing. */
struct ignore {
	/* clean patterns, after + to keep or - to ignore */
	struct strings rules;
	struct arena arena;
};

void ignore_read(struct ignore *ig, struct slice text);
void ignore_fini(struct ignore *ig);

/*
 * For a clean path: the last rule that matches it, or a folder above it, wins.
 */
bool ignore_covers(const struct ignore *ig, const char *path);
/* Whether a rule may keep something below an ignored folder. */
bool ignore_may_keep_below(const struct ignore *ig, const char *folder);
