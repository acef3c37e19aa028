/*
 * Private to the services: a process that stays in the sandbox to follow a
 * tree, and that later services ask. It listens on an abstract socket, and
 * answers only root and the user who started it.
 */
#pragma once

#include "guest/services/changes.h"

/* Between two copies of one program, so it travels as it is. */
struct lodger_question {
	uint64_t stop;
	struct changes_query query;
};

#define LODGER_REPORT_MAX                                                      \
	((SERVICE_ENTRIES_MAX + 2) * (size_t)(2 * PATH_MAX + 32))

/* Appends the records of an answer, all but the last. */
typedef int lodger_report(struct tree *t, struct changes_query q,
			  struct buf *out, struct err *e);

/*
 * Forks it. Ask it something before returning: only once it answers has it
 * left our group, which is about to be killed.
 */
MUST_CHECK int lodger_start(const char *name, struct tree *t,
			    lodger_report *report, struct err *e);

/*
 * Gathers the report, so that a slow reader does not hold the lodger up.
 * Returns 1, or 0 if there is none of that name.
 */
MUST_CHECK int lodger_ask(const char *name, struct lodger_question q,
			  struct buf *out, struct err *e);
