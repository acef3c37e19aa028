/*
 * What the operator should know when a run ends: what was denied, rejected or
 * failed, and what to do about it. Distrusts every text; its size is bounded.
 */
#pragma once

#include "audit/record.h"

struct audit_summary;

MUST_CHECK struct audit_summary *audit_summary_new(void);
/* NULL is harmless. */
void audit_summary_free(struct audit_summary *s);

/* Give it every record. It copies what it needs. */
void audit_summary_add(struct audit_summary *s, const struct audit_record *r);

/* Appends lines fit for a terminal, or nothing if all went well. */
#define AUDIT_SUMMARY_MAX (192 * KIB)
void audit_summary_format(const struct audit_summary *s, struct buf *out);

/* The same on standard error. */
void audit_summary_print(const struct audit_summary *s);
