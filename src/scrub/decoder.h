/*
 * Undoes a content coding as it streams. Distrusts every byte: memory is
 * bounded by the coding's window, however far the stream inflates.
 */
#pragma once

#include "scrub/filter.h"

struct decoder;

/* For any coding but identity. NULL is harmless to free. */
MUST_CHECK struct decoder *decoder_new(enum filter_coding coding);
void decoder_free(struct decoder *d);

/*
 * Takes bytes from *in and sets *out, valid until the next call. *out is empty
 * only when *in is, and everything that can be decoded so far has been.
 */
MUST_CHECK int decoder_step(struct decoder *d, struct slice *in,
			    struct slice *out, struct err *e);

/* Fails if the stream may not end here. */
MUST_CHECK int decoder_finish(const struct decoder *d, struct err *e);
