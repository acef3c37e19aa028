/*
 * One stream that a process writes. It is read only as far as the keeper's
 * credit goes, so a slow reader outside blocks the writer inside.
 */
#pragma once

#include "guest/uplink.h"

/* A zeroed output is closed. */
struct output {
	const struct uplink *uplink; /* NULL unless open */
	enum guest_stream stream;
	int fd; /* a pipe, or a pty's master; it must not block */
	/* It has closed by itself. May free the output. */
	void (*on_close)(void *owner);
	void *owner;

	struct watch readable;
	uint64_t sent, limit;
	bool finishing;
	size_t left;	  /* to send at most, if finishing */
	bool watch_modes; /* the keeper's terminal does the editing */
	uint8_t modes;
};

/* The caller has set the first five fields, and gives up fd. */
void output_start(struct output *out);

/* Fails if the limit moves back, or more than a window ahead. */
MUST_CHECK int output_credit(struct output *out, uint64_t limit, struct err *e);

/*
 * The process has ended: sends what it left, without waiting for others that
 * hold the stream, whose writes go nowhere from then on. Like output_credit(),
 * may close it without calling back.
 */
void output_finish(struct output *out);

/* Idempotent, and does not call back. */
void output_close(struct output *out);

static inline bool output_is_open(const struct output *out)
{
	return out->uplink != NULL;
}
