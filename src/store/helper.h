/*
 * Both ends of the line to an airlock-store (wire/storage.h). Each distrusts
 * the other's frames. Calls block.
 */
#pragma once

#include "base/buf.h"
#include "base/reader.h"
#include "base/spawn.h"
#include "store/db.h"
#include "wire/storage.h"

struct helper {
	struct child child;
	int fd; /* -1 once it is lost */
};

#define HELPER_NONE ((struct helper){.child.pidfd = -1, .fd = -1})

/* A call then waits for up to wait_s, or for 0 as long as it takes. */
MUST_CHECK int helper_start(struct helper *h, const char *job, const char *home,
			    const char *argument, unsigned wait_s,
			    struct err *e);
/* Harmless if it has not started, or has stopped. */
void helper_stop(struct helper *h);

/* Sends both parts as one body, and replaces *answer. */
MUST_CHECK int helper_call(struct helper *h, enum storage_request type,
			   struct slice fields, struct slice rest,
			   struct buf *answer, struct err *e);

MUST_CHECK int helper_send(int fd, uint8_t type, struct slice fields,
			   struct slice rest, struct err *e);
/* Replaces *body, and returns the type. ERR_NOT_FOUND at the end of input. */
MUST_CHECK int helper_receive(int fd, struct buf *body, struct err *e);

void helper_put_value(struct buf *out, const struct db_value *v);
struct db_value helper_read_value(struct reader *r, struct arena *a);
/*
 * Reads the answer to STORAGE_RUN, and returns its count. Every row has
 * STORAGE_COLUMNS_MAX values, of which those that were not sent are NULL.
 */
MUST_CHECK int helper_read_rows(struct slice answer, struct arena *a,
				struct db_row **rows, struct err *e);

/* The secrets' tables, through a helper that outlives this. It cannot claim. */
MUST_CHECK struct db *db_new_remote(struct helper *h);
