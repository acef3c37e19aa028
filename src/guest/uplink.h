/* How a process and its streams reach the keeper. */
#pragma once

#include "wire/channel.h"
#include "wire/guest.h"

struct uplink {
	struct loop *loop;
	struct channel *channel;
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
	channel_send(u->channel, (uint8_t)type, buf_slice(body));
}
