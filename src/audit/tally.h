/*
 * A log's traffic, summed by host. Distrusts every text; its size is bounded.
 */
#pragma once

#include "audit/record.h"

/* Of each: hosts with something allowed, and hosts with nothing. */
#define AUDIT_TALLY_HOSTS_MAX 500
#define AUDIT_TALLY_TEXT_MAX (8 * MIB)

struct audit_tally;

MUST_CHECK struct audit_tally *audit_tally_new(void);
/* For AUTO(). NULL is harmless. */
void audit_tally_freep(struct audit_tally **t);

/* It copies what it needs. */
void audit_tally_add(struct audit_tally *t, const struct audit_record *r);

/* These append the busiest host first: a table for a terminal, or one line. */
void audit_tally_text(struct audit_tally *t, struct buf *out);
void audit_tally_json(struct audit_tally *t, struct buf *out);
