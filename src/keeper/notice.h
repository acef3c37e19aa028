/*
 * The sandbox can fill our standard error. While it runs, a message that would
 * wait for the reader is dropped: the time limit and new policies must not.
 */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <unistd.h>

static inline bool notice_has_room(void)
{
	return poll(&(struct pollfd){STDERR_FILENO, POLLOUT}, 1, 0) > 0;
}
