/*
 * The commands that open a git push, as gitprotocol-pack(5) has them; the pack
 * that follows is not read. Distrusts every byte, and refuses whatever git
 * would not write, since a server might read that otherwise.
 */
#pragma once

#include "policy/push.h"
#include "scrub/decoder.h"

/* Of all that precedes the pack, both as it is sent and once inflated. */
#define PUSH_COMMANDS_MAX MIB

enum push_phase {
	PUSH_OPENING, /* shallow lines, until the first command */
	PUSH_COMMANDS,
	PUSH_CERTIFICATE_HEAD,
	PUSH_CERTIFICATE_COMMANDS,
	PUSH_SIGNATURE,
	PUSH_CLOSING, /* only the flush may follow */
	PUSH_READ,
};

struct push_reader {
	enum push_phase phase;
	struct decoder *decoder; /* or NULL */
	struct buf pending;	 /* a part of a line */
	size_t sent, inflated;
	struct buf updates; /* for push_reader_next() */
	bool wants_report, wants_sideband, has_options;
};

void push_reader_init(struct push_reader *r, bool gzip);
void push_reader_fini(struct push_reader *r);

/* Takes more of the body. Once the phase is PUSH_READ, it is ignored. */
MUST_CHECK int push_reader_feed(struct push_reader *r, struct slice data,
				struct err *e);

/* Gives each update in turn. *cursor starts as 0. */
MUST_CHECK bool push_reader_next(const struct push_reader *r, size_t *cursor,
				 struct push_update *out);
