/* Puts JSON text into an object unparsed, so that no number loses a digit. */
#pragma once

#include "server/values.h"

/*
 * Writes an object that has members, but for its closing brace, and then the
 * key of one more. The caller adds the value, and the brace.
 */
void splice_open(struct buf *out, const json_t *object, const char *key);

/* Writes valid JSON on one line, so that it cannot end an event. */
void splice_value(struct buf *out, struct slice json);
