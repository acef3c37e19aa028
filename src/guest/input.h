/* A process's standard input. Tells the keeper how much of it has been read. */
#pragma once

#include "guest/uplink.h"

enum input_kind {
	INPUT_NONE,
	INPUT_PIPE,
	INPUT_KEYS,  /* a pty that does its own editing */
	INPUT_LINES, /* a pty that is handed finished lines */
};

/* A zeroed input is stopped, and drops what it is given. */
struct input {
	const struct uplink *uplink;
	enum input_kind kind;
	int fd;	     /* our end, until the end of file */
	int far_end; /* the process's, kept to see what is unread */
	struct watch writable;
	struct timer recheck;
	struct buf queue;
	uint64_t received, written, taken;
	bool narrow; /* the pipe holds one page */
	bool ended;
};

/* Takes both descriptors. fd must not block. */
void input_start(struct input *in, const struct uplink *uplink,
		 enum input_kind kind, int fd, int far_end);

/* Fails if the data is out of place or beyond the window. */
MUST_CHECK int input_write(struct input *in, uint64_t offset, struct slice data,
			   struct err *e);
void input_end(struct input *in);

/* Sends the last count and closes everything. Idempotent. */
void input_stop(struct input *in);
