/* A harness's end of a stream socket. Neither call waits. */
#pragma once

#include <errno.h>
#include <sys/socket.h>

#include "base/fd.h"

/* Sends what fits of *rest, and after the last of it, the end of the stream. */
static inline void stream_feed(int fd, struct slice *rest)
{
	ssize_t n = send(fd, rest->ptr, rest->len, MSG_DONTWAIT | MSG_NOSIGNAL);

	if (n > 0)
		*rest = slice_skip(*rest, (size_t)n);
	if (rest->len == 0)
		shutdown(fd, SHUT_WR);
}

/* Moves what has arrived to out, if any. False once the other end has closed.
 */
static inline bool stream_drain(int fd, struct buf *out)
{
	uint8_t room[4 * KIB];
	ssize_t n;

	while ((n = recv(fd, room, sizeof(room), MSG_DONTWAIT)) > 0)
		if (out != NULL)
			buf_put(out, slice_of(room, (size_t)n));
	return n < 0 && errno == EAGAIN;
}
