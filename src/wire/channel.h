/*
 * Frames between two of our programs on a stream socket. The peer is not
 * trusted: sizes, queues and passed descriptors are all bounded.
 *
 * A frame is: be32 body length, u8 type, u8 flags, body. Flag 1 says that a
 * descriptor was sent with its first byte.
 */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "base/loop.h"
#include "base/reader.h"

struct channel;

struct frame {
	uint8_t type;
	struct reader body; /* dies when the handler returns */
	int fd; /* or -1; closed afterwards unless the handler takes it */
};

/* A row of the table of what the peer may send. Anything else is an error. */
struct frame_rule {
	uint8_t type;
	bool carries_fd;
	/* Returning -1 fails the channel. May free the channel. */
	int (*on_frame)(void *owner, struct frame *f, struct err *e);
};

struct channel_ops {
	const struct frame_rule *rules;
	size_t nrules;
	size_t max_body;  /* of a received frame */
	size_t max_queue; /* unsent bytes; more fails the channel */
	bool wipe;	  /* frames may hold secrets */
	/*
	 * Called once, from the loop; nothing follows, and the owner must still
	 * free the channel. e is NULL if the peer closed between two frames.
	 */
	void (*on_close)(void *owner, const struct err *e);
	/* Optional: the queue, which had a backlog, is empty again. */
	void (*on_drain)(void *owner);
};

/* Takes fd, which may be blocking. ops must outlive the channel. */
MUST_CHECK struct channel *channel_new(struct loop *loop, int fd,
				       const struct channel_ops *ops,
				       void *owner);
/* Closes at once and drops what is unsent. NULL is harmless. */
void channel_free(struct channel *ch);

/*
 * Sends now, or queues what the socket does not take. Never calls back: a
 * failure arrives later through on_close. channel_send_fd() takes fd.
 */
void channel_send(struct channel *ch, uint8_t type, struct slice body);
void channel_send_fd(struct channel *ch, uint8_t type, struct slice body,
		     int fd);

/* Bytes not yet sent. */
size_t channel_backlog(const struct channel *ch);

/* Stops or resumes delivery. Frames already read are delivered on resuming. */
void channel_pause(struct channel *ch, bool paused);

/* Fails unless the frame's body was read to its end without error. */
MUST_CHECK int frame_done(const struct frame *f, struct err *e);
