/*
 * Lines on standard input and output. The two may be shared with other
 * programs, so their modes are left as they are. While output waits for its
 * reader, no input is taken.
 */
#pragma once

#include "base/buf.h"
#include "base/loop.h"

struct lines_ops {
	void (*on_line)(void *owner, struct slice line);
	/* Instead, for one of over RPC_LINE_MAX bytes. */
	void (*on_overlong)(void *owner);
	/* All that was written has gone. */
	void (*on_drain)(void *owner);
	/* Once: the input has ended, or the output is broken. */
	void (*on_close)(void *owner);
};

struct lines {
	const struct lines_ops *ops;
	void *owner;
	struct watch reader, writer;
	struct buf chunk; /* read, and not yet looked at */
	struct buf line;  /* bad while an overlong one is skipped */
	struct buf out;	  /* append whole lines, then lines_flush() */
	bool closed;
};

void lines_init(struct lines *l, struct loop *loop, const struct lines_ops *ops,
		void *owner);
void lines_flush(struct lines *l);
/* Silences it. Idempotent. */
void lines_close(struct lines *l);
void lines_fini(struct lines *l);
