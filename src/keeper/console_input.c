#include "keeper/console_input.h"

#include <errno.h>
#include <unistd.h>

/* No event tells a running job that it has been brought to the foreground. */
#define KEYBOARD_RETRY_MS 100

static bool can_peek(const struct feeder *f)
{
	return (f->port->kind == PORT_PIPE || f->port->kind == PORT_SOCKET) &&
	       f->sent < GUEST_EXACT_INPUT;
}

static void update_watch(struct feeder *f)
{
	/*
	 * A pty that does no editing would run lines and end of file together.
	 */
	bool by_line = f->port->kind == PORT_TERMINAL && !f->terminal->raw;
	bool waiting = f->peeked > 0 || (by_line && f->taken < f->sent);
	bool ready = !f->ended && !waiting && !timer_running(&f->retry) &&
		     link_input_room(f->process) > 0;

	watch_set(&f->readable, ready ? WATCH_READ : 0);
}

static void send_data(struct feeder *f, struct slice data)
{
	link_input(f->process, data);
	f->sent += data.len;
}

static void end_input(struct feeder *f, int error)
{
	f->ended = true;
	link_input_end(f->process);
	/* A socket's peer that leaves with our output unread resets it. */
	if (error != 0 && error != ECONNRESET)
		f->on_broken(f, error);
}

static void read_stream(struct feeder *f, uint8_t *data, size_t room)
{
	bool peek = can_peek(f);
	ssize_t n = peek ? port_peek(f->port, data,
				     MIN(room, GUEST_EXACT_INPUT - f->sent))
			 : port_read(f->port, data, room);

	if (n > 0) {
		f->peeked = peek ? (size_t)n : 0;
		send_data(f, slice_of(data, (size_t)n));
	} else if (n == 0 || (errno != EAGAIN && errno != EINTR)) {
		end_input(f, n == 0 ? 0 : errno);
	}
}

static void read_keyboard(struct feeder *f, uint8_t *data, size_t room)
{
	terminal_apply(f->terminal);
	if (!terminal_is_ours(f->terminal)) {
		timer_start(&f->retry, KEYBOARD_RETRY_MS);
		return;
	}
	ssize_t n = port_read(f->port, data, room);
	if (n > 0) {
		send_data(f, slice_of(data, (size_t)n));
	} else if (terminal_hung_up(f->terminal)) {
		f->ended = true;
		f->on_broken(f, 0);
	} else if (n == 0) {
		data[0] = terminal_eof_key(f->terminal);
		send_data(f, slice_of(data, 1));
	} else if (errno != EAGAIN && errno != EINTR) {
		timer_start(&f->retry, KEYBOARD_RETRY_MS);
	}
}

static void on_readable(struct watch *w, UNUSED int events)
{
	struct feeder *f = CONTAINER_OF(w, struct feeder, readable);
	uint8_t data[GUEST_CHUNK_MAX];
	size_t room = link_input_room(f->process);

	if (room > 0 && f->port->kind == PORT_TERMINAL)
		read_keyboard(f, data, room);
	else if (room > 0)
		read_stream(f, data, room);
	update_watch(f);
}

static void on_retry(struct timer *t)
{
	update_watch(CONTAINER_OF(t, struct feeder, retry));
}

void feeder_start(struct feeder *f, struct loop *loop)
{
	watch_init(&f->readable, loop, f->port->fd, on_readable);
	timer_init(&f->retry, loop, on_retry);
	update_watch(f);
}

static void consume_peeked(struct feeder *f, size_t n)
{
	uint8_t data[GUEST_EXACT_INPUT];

	f->peeked -= n;
	while (n > 0) {
		ssize_t got = port_read(f->port, data, n);

		if (got <= 0)
			return; /* another reader was quicker */
		n -= (size_t)got;
	}
}

void feeder_taken(struct feeder *f, size_t n)
{
	if (f->process == NULL)
		return;
	f->taken += n;
	consume_peeked(f, MIN(n, f->peeked));
	update_watch(f);
}

void feeder_stop(struct feeder *f)
{
	if (TAKE(f->process) == NULL)
		return;
	watch_stop(&f->readable);
	timer_stop(&f->retry);
	if (f->port->kind == PORT_FILE)
		lseek(f->port->fd, -(off_t)(f->sent - f->taken), SEEK_CUR);
}
