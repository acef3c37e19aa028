#include "keeper/console_output.h"

#include <errno.h>
#include <fcntl.h>

static void update_watch(struct drain *d)
{
	/*
	 * The writing end of a pipe turns readable when its last reader goes.
	 */
	bool pipe = d->port.kind == PORT_PIPE && d->port.access == O_WRONLY;

	watch_set(&d->ready, (pipe ? WATCH_READ : 0) |
				     (drain_is_idle(d) ? 0 : WATCH_WRITE));
}

static void fail(struct drain *d, int error)
{
	drain_stop(d);
	d->on_idle(d->owner, d, error);
}

/* Returns how much was written, or -1 after failing. */
static ssize_t write_some(struct drain *d, struct slice data)
{
	ssize_t n = port_write(&d->port, data);

	if (n < 0 && errno != EAGAIN && errno != EINTR) {
		fail(d, errno);
		return -1;
	}
	if (n > 0)
		link_output_taken(d->process, d->stream, (size_t)n);
	return MAX(n, 0);
}

static void on_ready(struct watch *w, int events)
{
	struct drain *d = CONTAINER_OF(w, struct drain, ready);

	if (events & WATCH_READ) {
		fail(d, EPIPE);
		return;
	}
	ssize_t n = write_some(d, buf_slice(&d->queue));
	if (n < 0)
		return;
	buf_consume(&d->queue, (size_t)n);
	update_watch(d);
	if (drain_is_idle(d))
		d->on_idle(d->owner, d, 0);
}

void drain_start(struct drain *d, struct loop *loop)
{
	d->queue = buf_new(GUEST_WINDOW);
	watch_init(&d->ready, loop, d->port.fd, on_ready);
	update_watch(d);
}

void drain_write(struct drain *d, struct slice data)
{
	ssize_t n = drain_is_idle(d) ? write_some(d, data) : 0;

	if (n < 0)
		return;
	buf_put(&d->queue, slice_skip(data, (size_t)n));
	REQUIRE(!d->queue.bad);
	update_watch(d);
}

void drain_stop(struct drain *d)
{
	if (d->process == NULL)
		return;
	link_output_close(TAKE(d->process), d->stream);
	watch_stop(&d->ready);
	buf_fini(&d->queue);
	port_fini(&d->port);
}
