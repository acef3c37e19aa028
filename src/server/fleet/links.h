/* Connections to other nodes. Each carries one request at a time. */
#pragma once

#include "server/fleet/member.h"

struct relay_link;

struct relay_link_ops {
	/* The owner sets the stream's events, and sends its head at once. */
	void (*on_open)(void *owner, struct http_stream *stream);
	/* Instead. The link is gone. */
	void (*on_failure)(void *owner, const struct err *e);
};

/*
 * Takes an idle link, or makes one. Never calls back before it returns. Once
 * the stream is open it is all that the owner has.
 */
MUST_CHECK struct relay_link *links_take(struct fleet *f,
					 const struct node_row *node,
					 const struct relay_link_ops *ops,
					 void *owner);
/* For one that has not called back. NULL is harmless. */
void links_cancel(struct relay_link *l);

/* Breaks all to the node with this fingerprint, or for NULL to any. */
void links_cut(struct fleet *f, const char *fingerprint);
