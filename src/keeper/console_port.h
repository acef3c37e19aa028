/*
 * One of the keeper's standard streams, read and written without blocking. Its
 * open file description is shared with the caller, who would be broken by an
 * O_NONBLOCK left on it.
 */
#pragma once

#include <sys/types.h>

#include "base/slice.h"

enum port_kind {
	PORT_NULL, /* /dev/null, or closed */
	PORT_FILE,
	PORT_PIPE,
	PORT_SOCKET,
	PORT_TERMINAL,
	PORT_DEVICE,
};

struct port {
	enum port_kind kind;
	int fd;	    /* the caller's: the one to wait on */
	int access; /* its O_ACCMODE */
	dev_t device;
	ino_t inode;
	int own_fd; /* a description of our own, or -1 */
	bool own_tried;
};

void port_init(struct port *p, int fd);
void port_fini(struct port *p);

/* Whether both lead to the same file, pipe, socket or terminal. */
bool port_same(const struct port *a, const struct port *b);

/* As read() and write(). A port is used for one of the two only. */
ssize_t port_read(struct port *p, void *data, size_t len);
ssize_t port_write(struct port *p, struct slice data);

/* Reads from a pipe or a socket, and leaves the bytes there. */
ssize_t port_peek(struct port *p, void *data, size_t len);
