/*
 * Scrubs one response body as it streams: undoes its content coding, follows
 * its message boundaries and masks secrets. The caller pulls, so a small input
 * that inflates hugely costs no memory. Distrusts every byte.
 */
#pragma once

#include "base/err.h"
#include "scrub/scrub.h"

enum filter_coding {
	FILTER_IDENTITY,
	FILTER_GZIP,
	FILTER_DEFLATE,
	FILTER_BROTLI,
	FILTER_ZSTD,
};

/* Nothing is held back past the end of a message. */
enum filter_framing {
	FILTER_BYTES,
	/*
	 * Length-prefixed. The coding is that of the messages that say they are
	 * compressed, which come out plain; with identity, they are an error.
	 */
	FILTER_GRPC,
	/* Server to client, with no extensions. May be refragmented. */
	FILTER_WEBSOCKET,
};

/*
 * A window is at most 32 KiB for gzip and deflate, 8 MiB for zstd and 16 MiB
 * for br. The filter that takes a process's total past this one fails.
 */
#define FILTER_WINDOWS_MAX (256 * MIB)
/* A compressed gRPC message when decoded, and all that a process holds. */
#define FILTER_MESSAGE_MAX (32 * MIB)
#define FILTER_MESSAGES_MAX (128 * MIB)

/* Looks up a content coding by name. False if we cannot read it. */
MUST_CHECK bool filter_coding_parse(struct slice name, enum filter_coding *out);

struct filter;

/* The scrubber must outlive the filter. NULL is harmless to free. */
MUST_CHECK struct filter *filter_new(const struct scrubber *s,
				     enum filter_coding coding,
				     enum filter_framing framing);
void filter_free(struct filter *f);

/*
 * Adds input, borrowed until filter_next() returns 0 or filter_keep() has
 * copied what is left of it. Feeding may go on after filter_keep(), up to
 * FILTER_BACKLOG_MAX unread bytes; past that, filter_next() fails.
 */
#define FILTER_BACKLOG_MAX (4 * MIB)
void filter_feed(struct filter *f, struct slice in);
void filter_keep(struct filter *f);

/* No more input will come: what is held back may be pulled. */
void filter_end(struct filter *f);

/*
 * Returns 1 and sets *out, valid until the next call on f; 0 when there is no
 * more for now; -1 on a corrupt or truncated stream, or past a limit. Clean
 * identity bytes come out as slices of the input. With identity coding and
 * framing other than WebSocket, as many bytes come out as went in.
 */
MUST_CHECK int filter_next(struct filter *f, struct slice *out, struct err *e);

/* How many secrets have been masked. */
unsigned filter_hits(const struct filter *f);
