#include "keeper/console_port.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/fd.h"

#define DEVICE_NULL makedev(1, 3)

static enum port_kind kind_of(int fd, const struct stat *st)
{
	if (S_ISFIFO(st->st_mode))
		return PORT_PIPE;
	if (S_ISSOCK(st->st_mode))
		return PORT_SOCKET;
	if (!S_ISCHR(st->st_mode))
		return PORT_FILE;
	if (st->st_rdev == DEVICE_NULL)
		return PORT_NULL;
	return isatty(fd) ? PORT_TERMINAL : PORT_DEVICE;
}

void port_init(struct port *p, int fd)
{
	struct stat st;
	unsigned terminal;

	*p = (struct port){.kind = PORT_NULL, .fd = fd, .own_fd = -1};
	if (fstat(fd, &st) < 0)
		return;
	p->kind = kind_of(fd, &st);
	p->access = fcntl(fd, F_GETFL) & O_ACCMODE;
	p->device = st.st_dev;
	p->inode = st.st_ino;
	/* /dev/tty is another name for some terminal. */
	if (p->kind == PORT_TERMINAL && ioctl(fd, TIOCGDEV, &terminal) == 0) {
		p->device = terminal;
		p->inode = 0;
	}
}

void port_fini(struct port *p)
{
	closep(&p->own_fd);
}

bool port_same(const struct port *a, const struct port *b)
{
	return a->kind == b->kind && a->device == b->device &&
	       a->inode == b->inode;
}

static bool may_reopen(const struct port *p, int access)
{
	unsigned number;

	/* Opening a pty's master again would make a new pty. */
	if (p->kind == PORT_TERMINAL)
		return ioctl(p->fd, TIOCGPTN, &number) < 0;
	return p->kind == PORT_PIPE &&
	       (p->access == access || p->access == O_RDWR);
}

/* Opened at first use, which a quiet command never comes to. */
static int own_description(struct port *p, int access)
{
	char path[32];

	if (!p->own_tried && may_reopen(p, access)) {
		snprintf(path, sizeof(path), "/proc/self/fd/%d", p->fd);
		p->own_fd =
			open(path, access | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	}
	p->own_tried = true;
	return p->own_fd;
}

static ssize_t transfer(int fd, int access, void *data, size_t len)
{
	return access == O_RDONLY ? read(fd, data, len) : write(fd, data, len);
}

/* The last resort, as for another user's pipe: the flag lasts for one call. */
static ssize_t transfer_shared(int fd, int access, void *data, size_t len)
{
	int flags = fcntl(fd, F_GETFL);

	if (flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0)
		return -1;
	ssize_t n = transfer(fd, access, data, len);
	int saved = errno;
	fcntl(fd, F_SETFL, flags);
	errno = saved;
	return n;
}

static ssize_t port_transfer(struct port *p, int access, void *data, size_t len)
{
	if (p->kind == PORT_FILE)
		return transfer(p->fd, access, data, len);
	if (own_description(p, access) >= 0)
		return transfer(p->own_fd, access, data, len);
	return transfer_shared(p->fd, access, data, len);
}

ssize_t port_read(struct port *p, void *data, size_t len)
{
	if (p->kind == PORT_SOCKET)
		return recv(p->fd, data, len, MSG_DONTWAIT);
	return port_transfer(p, O_RDONLY, data, len);
}

ssize_t port_write(struct port *p, struct slice data)
{
	if (p->kind == PORT_SOCKET)
		return send(p->fd, data.ptr, data.len,
			    MSG_DONTWAIT | MSG_NOSIGNAL);
	return port_transfer(p, O_WRONLY, (void *)data.ptr, data.len);
}

ssize_t port_peek(struct port *p, void *data, size_t len)
{
	int copy[2];

	if (p->kind == PORT_SOCKET)
		return recv(p->fd, data, len, MSG_DONTWAIT | MSG_PEEK);
	if (pipe2(copy, O_CLOEXEC | O_NONBLOCK) < 0)
		return -1;
	ssize_t n = tee(p->fd, copy[1], len, SPLICE_F_NONBLOCK);
	if (n > 0)
		n = read(copy[0], data, (size_t)n);
	closep(&copy[0]);
	closep(&copy[1]);
	return n;
}
