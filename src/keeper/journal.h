/*
 * Where a keeper's records go: to the audit log, in one write for each turn of
 * the loop, and to the summary. Distrusts their texts.
 */
#pragma once

#include "audit/record.h"
#include "base/err.h"
#include "base/loop.h"

struct journal;

/* folder must stay open until the last record is flushed. */
MUST_CHECK int journal_open(struct loop *loop, int folder, struct journal **out,
			    struct err *e);
/* Writes what is left, now. NULL is harmless. */
void journal_flush(struct journal *j);
/* The same, then prints the summary, for which it may have to wait. */
void journal_close(struct journal *j);

void journal_add(struct journal *j, const struct audit_record *r);

/* Of the records so far. A flow is an HTTP request or another connection. */
struct journal_totals {
	uint64_t flows, flows_denied, bytes_sent, bytes_received;
	uint64_t denials; /* of every kind, lookups too */
};

struct journal_totals journal_totals(const struct journal *j);

/* Record an event in the sandbox's life. The first few faults are also said. */
void journal_event(struct journal *j, const char *fmt, ...) PRINTF(2, 3);
void journal_fault(struct journal *j, const char *fmt, ...) PRINTF(2, 3);
