/*
 * A sandbox's audit log: numbered lines of JSON in its folder. The numbers run
 * on through rotation and failed writes, so every loss shows as a gap.
 * Distrusts the records' texts, and the files when reading them back.
 */
#pragma once

#include "audit/record.h"
#include "base/err.h"

#define AUDIT_FILE "audit.jsonl"
#define AUDIT_FILE_FIRST "audit.first.jsonl"	   /* never replaced */
#define AUDIT_FILE_PREVIOUS "audit.previous.jsonl" /* replaced at rotation */
/* Copies of the denials that rotation could erase. Never replaced. */
#define AUDIT_FILE_DENIED "audit.denied.jsonl"
/* Likewise of the keeper's own records, among which no gateway can write. */
#define AUDIT_FILE_KEEPER "audit.keeper.jsonl"
#define AUDIT_FILE_MAX (8 * MIB)

struct audit_log;

/*
 * Opens or continues the log in the folder dir, which must stay open. Each of
 * its five files stays within file_max: AUDIT_FILE_MAX, except in tests.
 */
MUST_CHECK int audit_log_open(int dir, size_t file_max, struct audit_log **out,
			      struct err *e);
/* Drops what was not flushed. NULL is harmless. */
void audit_log_free(struct audit_log *log);

/* Queues a record. A long batch is written early. */
void audit_log_add(struct audit_log *log, const struct audit_record *r);

/*
 * Ends a batch with one write. Fails if records were lost since the last call,
 * as on a full disk; the log stays usable.
 */
MUST_CHECK int audit_log_flush(struct audit_log *log, struct err *e);

/* The number of the last record of the log in dir, or 0. */
uint64_t audit_log_last(int dir);

/*
 * Calls visit for each record of the log in dir, oldest first, even while it is
 * being written. A loss is visited as an AUDIT_SANDBOX error that says how
 * large it is, with the last seq that is missing, or else the one before it.
 * The record dies when visit returns; -1 from it ends the reading.
 */
MUST_CHECK int audit_log_read(int dir,
			      int (*visit)(void *arg,
					   const struct audit_record *r,
					   struct err *e),
			      void *arg, struct err *e);
/* The same for those numbered above `after`, without reading the rest. */
MUST_CHECK int audit_log_read_after(int dir, uint64_t after,
				    int (*visit)(void *arg,
						 const struct audit_record *r,
						 struct err *e),
				    void *arg, struct err *e);
