/* A record as one line, for programs or for people. Distrusts every text. */
#pragma once

#include "audit/record.h"
#include "base/arena.h"
#include "base/err.h"

/* The newest. A line bears the oldest version that has its kind and fields. */
#define AUDIT_VERSION 4
/* Escaping makes at most six bytes of one. */
#define AUDIT_LINE_MAX (6 * AUDIT_ENCODED_MAX)

/* From 1, as the enums have them; NULL past the last. */
const char *audit_kind_name(unsigned kind);
const char *audit_verdict_name(unsigned verdict);

/* Appends a line of JSON. seq numbers a stored line; 0 leaves it out. */
void audit_line_json(struct buf *out, const struct audit_record *r,
		     uint64_t seq);

/*
 * Reads a stored line, less its line end, with its texts in the arena. Damage
 * is ERR_INVALID; a line of a later version is ERR_FAILED. If seq is NULL, the
 * line need have no number, as when it was printed.
 */
MUST_CHECK int audit_line_parse(struct slice line, struct arena *arena,
				struct audit_record *out, uint64_t *seq,
				struct err *e);

/* Appends a line that is fit for a terminal. */
void audit_line_text(struct buf *out, const struct audit_record *r);
