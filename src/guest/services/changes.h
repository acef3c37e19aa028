/* Private to the services: which files changed when, by the journal's rules. */
#pragma once

#include <sys/queue.h>

#include "guest/services/tree.h"

struct changes {
	struct tree tree;
	char *const *rules;
	char **roots; /* absolute; ends with NULL */
	struct journal_state state;
	uint64_t lost_seq;		     /* of the last that is forgotten */
	void *by_path;			     /* for tsearch(3) */
	TAILQ_HEAD(change_list, change) all; /* the oldest first */
	size_t count;
};

/* rules must outlive c, which needs changes_close() even after a failure. */
MUST_CHECK int changes_open(struct changes *c, char *const *rules,
			    struct err *e);
void changes_close(struct changes *c);

/* Which changes are asked for. A cursor of epoch 0 is none. */
struct changes_query {
	uint64_t since_ms, epoch, after_seq;
};

/* Appends a JOURNAL record, and a CHANGE for each file, the latest first. */
void changes_report(struct changes *c, struct changes_query q, struct buf *out);
