/* Asks an HTTP proxy for a tunnel with CONNECT. Distrusts its reply. */
#pragma once

#include "base/buf.h"
#include "base/loop.h"
#include "net/config.h"

#define TUNNEL_HEAD_MAX (16 * KIB)

/*
 * Reads the start of a reply. Returns the length of its head, interim replies
 * included, and sets *status; or returns 0 if that is not all there yet.
 */
MUST_CHECK int tunnel_parse_reply(struct slice s, unsigned *status,
				  struct err *e);

/* Embedded in its owner. A zeroed one is idle. */
struct tunnel {
	struct err error;
	unsigned status; /* of the proxy's reply, or 0 */

	struct buf request, reply;
	struct watch io;
	int fd;
	void (*on_done)(struct tunnel *t, int fd); /* set while active */
};

/*
 * Takes fd, which is connected to the proxy. on_done takes it back with nothing
 * read beyond the reply's head, or gets -1. It may free the tunnel.
 */
void tunnel_start(struct tunnel *t, struct loop *loop, int fd,
		  const struct net_proxy *proxy, const struct endpoint *to,
		  void (*on_done)(struct tunnel *t, int fd));
void tunnel_cancel(struct tunnel *t);
