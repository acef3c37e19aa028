/* How a process and its streams reach the keeper. */
#pragma once

#include "wire/channel.h"
#include "wire/guest.h"

/* Credit is the real bound: this is all of it, used at once. */
#define OUTBOX_MAX (GUEST_WINDOW * GUEST_PROCESSES_MAX * STREAM_COUNT)

/* While the guest is quiet, frames wait here, and so are captured with it. */
struct outbox {
	struct channel *channel;
	bool quiet;
	struct buf waiting; /* u8 type, str32 body */
};

static inline void outbox_send(struct outbox *o, enum guest_frame type,
			       struct slice body)
{
	if (!o->quiet) {
		channel_send(o->channel, (uint8_t)type, body);
		return;
	}
	buf_u8(&o->waiting, (uint8_t)type);
	buf_str32(&o->waiting, body);
	REQUIRE(!o->waiting.bad);
}

/* Ends the quiet. */
static inline void outbox_flush(struct outbox *o)
{
	struct reader r = rd_new(buf_slice(&o->waiting));

	o->quiet = false;
	while (rd_more(&r)) {
		uint8_t type = rd_u8(&r);

		channel_send(o->channel, type, rd_str32(&r));
	}
	buf_fini(&o->waiting);
}

struct uplink {
	struct loop *loop;
	struct outbox *outbox;
	uint32_t id; /* the process's */
};

/* Begins a frame about the process, in the caller's memory. */
static inline struct buf uplink_frame(const struct uplink *u, void *room,
				      size_t size)
{
	struct buf body = buf_over(room, size);

	buf_be32(&body, u->id);
	return body;
}

static inline void uplink_send(const struct uplink *u, enum guest_frame type,
			       const struct buf *body)
{
	REQUIRE(!body->bad);
	outbox_send(u->outbox, type, buf_slice(body));
}
