/* What a write-back tells the operator. Paths are the sandbox's text. */
#pragma once

#include "base/buf.h"

enum outcome {
	OUTCOME_ADDED,
	OUTCOME_CHANGED,
	OUTCOME_DELETED,
	OUTCOME_GIT, /* any of those in a repository's own folder; not listed */
	OUTCOME_CONFLICT,
	OUTCOME_HELD,
	OUTCOME_FAILED,
	OUTCOMES,
};

struct summary {
	size_t counts[OUTCOMES];
	struct buf lines[OUTCOMES]; /* the first few */
};

struct summary summary_new(void);
void summary_fini(struct summary *s);
/* The remark may be NULL. */
void summary_add(struct summary *s, enum outcome o, const char *path,
		 const char *remark);
/* On standard error; nothing if nothing happened. */
void summary_say(const struct summary *s, const char *folder, const char *id);
