/* Descriptors and whole files. These calls block. Every fd made is CLOEXEC. */
#pragma once

#include <sys/types.h>

#include "base/buf.h"
#include "base/err.h"

/* Closes *fd unless it is -1, and sets it to -1. Keeps errno. For AUTO(). */
void closep(int *fd);

/*
 * The same for one that another process has held, and may have set to linger:
 * were ours the last copy, close() would wait for as long as that one chose.
 * Takes SIGURG for itself.
 */
void close_shared(int *fd);

/*
 * For a program about to be executed: makes descriptor i a copy of fds[i], and
 * not CLOEXEC. *kept moves out of the way. Returns -1 and errno.
 */
MUST_CHECK int fds_arrange(int *fds, int count, int *kept);

MUST_CHECK int fd_nonblock(int fd, struct err *e);
MUST_CHECK int fd_write_all(int fd, struct slice s, struct err *e);

/* Append everything up to the end of file. More than out's cap is ERR_LIMIT. */
MUST_CHECK int fd_read_all(int fd, struct buf *out, struct err *e);
MUST_CHECK int file_read(int dir, const char *path, struct buf *out,
			 struct err *e);

/* Creates or truncates path, without following a link at its end. */
MUST_CHECK int file_write(int dir, const char *path, struct slice s,
			  mode_t mode, struct err *e);
