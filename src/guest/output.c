#include "guest/output.h"

#include <errno.h>
#include <poll.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/fd.h"

/* More than the kernel holds for a pty, which cannot be asked how much. */
#define TERMINAL_BACKLOG_MAX (128 * KIB)

/* Pipes that a command's children still hold. One with no loop is free. */
static struct watch drains[GUEST_PROCESSES_MAX];

static void on_drain_readable(struct watch *w, UNUSED int events)
{
	uint8_t dropped[16 * KIB];
	ssize_t n = read(w->ev.fd, dropped, sizeof(dropped));

	if (n > 0 || (n < 0 && (errno == EAGAIN || errno == EINTR)))
		return;
	watch_stop(w);
	close(w->ev.fd);
	w->loop = NULL;
}

/* Or a server left in the background would die of its next line of log. */
static void close_or_drain(struct output *out)
{
	struct pollfd hung_up = {out->fd};
	bool held = out->stream != STREAM_TERMINAL && poll(&hung_up, 1, 0) == 0;

	for (size_t i = 0; held && i < ARRAY_LEN(drains); i++) {
		if (drains[i].loop != NULL)
			continue;
		watch_init(&drains[i], out->uplink->loop, TAKE_FD(out->fd),
			   on_drain_readable);
		watch_set(&drains[i], WATCH_READ);
		break;
	}
	output_close(out);
}

static void report_modes(struct output *out)
{
	uint8_t room[8];
	struct buf body = uplink_frame(out->uplink, room, sizeof(room));
	struct termios now;

	if (tcgetattr(out->fd, &now) < 0)
		return;
	if (!(now.c_lflag & EXTPROC)) { /* as after "stty sane" */
		now.c_lflag |= EXTPROC;
		tcsetattr(out->fd, TCSANOW, &now);
	}
	if (guest_modes_of(&now) == out->modes)
		return;
	out->modes = guest_modes_of(&now);
	buf_u8(&body, out->modes);
	uplink_send(out->uplink, GUEST_MODES, &body);
}

/* In packet mode, each read begins with a byte that says what it is. */
static ssize_t read_packet(struct output *out, uint8_t *data, size_t len)
{
	uint8_t kind = TIOCPKT_DATA;
	struct iovec parts[] = {{&kind, 1}, {data, len}};
	ssize_t n = readv(out->fd, parts, ARRAY_LEN(parts));

	if (n == 1) {
		report_modes(out);
		errno = EINTR;
		return -1;
	}
	return n > 0 ? n - 1 : n;
}

/* Needs credit. Returns false if there is no more to be had for now. */
static bool send_chunk(struct output *out)
{
	uint8_t room[GUEST_FRAME_MAX];
	struct buf body = uplink_frame(out->uplink, room, sizeof(room));
	size_t len = MIN(GUEST_CHUNK_MAX, out->limit - out->sent);

	buf_u8(&body, (uint8_t)out->stream);
	buf_be64(&body, out->sent);
	uint8_t *data = buf_reserve(&body, len);
	ssize_t n = out->watch_modes ? read_packet(out, data, len)
				     : read(out->fd, data, len);
	if (n <= 0) {
		if (n == 0 || (errno != EINTR && errno != EAGAIN))
			output_close(out);
		return n < 0 && errno == EINTR;
	}
	buf_commit(&body, (size_t)n);
	out->sent += (size_t)n;
	out->left -= MIN(out->left, (size_t)n);
	uplink_send(out->uplink, GUEST_OUTPUT, &body);
	return true;
}

static void advance(struct output *out)
{
	while (out->finishing && out->left > 0 && out->sent < out->limit)
		if (!send_chunk(out))
			out->left = 0;
	if (out->finishing && out->left == 0 && output_is_open(out))
		close_or_drain(out);
	if (output_is_open(out))
		watch_set(&out->readable,
			  out->sent < out->limit ? WATCH_READ : 0);
}

static void on_readable(struct watch *w, UNUSED int events)
{
	struct output *out = CONTAINER_OF(w, struct output, readable);

	send_chunk(out);
	advance(out);
	if (!output_is_open(out))
		out->on_close(out->owner);
}

void output_start(struct output *out)
{
	struct termios modes;

	out->limit = GUEST_WINDOW;
	if (out->stream == STREAM_TERMINAL && tcgetattr(out->fd, &modes) == 0 &&
	    (modes.c_lflag & EXTPROC)) {
		out->watch_modes = ioctl(out->fd, TIOCPKT, &(int){1}) == 0;
		out->modes = guest_modes_of(&modes);
	}
	watch_init(&out->readable, out->uplink->loop, out->fd, on_readable);
	advance(out);
}

int output_credit(struct output *out, uint64_t limit, struct err *e)
{
	if (!output_is_open(out))
		return 0;
	if (limit < out->limit || limit - out->sent > GUEST_WINDOW)
		return err_set(e, ERR_INVALID, "credit is out of range");
	out->limit = limit;
	advance(out);
	return 0;
}

void output_finish(struct output *out)
{
	int unread = TERMINAL_BACKLOG_MAX;

	if (!output_is_open(out))
		return;
	if (out->stream != STREAM_TERMINAL)
		ioctl(out->fd, FIONREAD, &unread);
	out->finishing = true;
	out->left = (size_t)unread;
	advance(out);
}

void output_close(struct output *out)
{
	if (TAKE(out->uplink) == NULL)
		return;
	watch_stop(&out->readable);
	closep(&out->fd);
}
