/*
 * JSON (RFC 8259) read where it lies, for texts that hold secrets: a tree would
 * leave copies that nobody wipes. A value is the slice of text that spells it,
 * quotes and brackets included; an empty slice is no value. Distrusts the text.
 */
#pragma once

#include "base/buf.h"

#define JSCAN_DEPTH_MAX 32

/* The one value that the text holds, or none if it is not JSON. */
struct slice jscan_value(struct slice text);

static inline bool jscan_is_object(struct slice value)
{
	return slice_starts(value, S("{"));
}

static inline bool jscan_is_array(struct slice value)
{
	return slice_starts(value, S("["));
}

static inline bool jscan_is_string(struct slice value)
{
	return slice_starts(value, S("\""));
}

/*
 * Steps through an object or an array. *rest starts as that value. An array's
 * keys are empty. False after the last.
 */
MUST_CHECK bool jscan_next(struct slice *rest, struct slice *key,
			   struct slice *value);

/* The member's value; none if it is absent, null or there twice. */
struct slice jscan_find(struct slice object, struct slice name);
struct slice jscan_get(struct slice object, const char *name);

/* Appends what a string stands for. False if it is none, or does not fit. */
MUST_CHECK bool jscan_string(struct buf *out, struct slice value);
/* Whether the value is a string that stands for text, of at most 1 KiB. */
bool jscan_equals(struct slice value, struct slice text);
/* A whole number up to max, in quotes or not. */
MUST_CHECK bool jscan_u64(struct slice value, uint64_t max, uint64_t *out);
