#include "guest/input.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "base/fd.h"

/* For a pty or a wide pipe, where no event says that input has been read. */
#define RECHECK_MS 20

static uint64_t count_read(const struct input *in)
{
	struct pollfd line = {in->far_end, POLLIN};
	int unread = 0;

	/* Unlike FIONREAD, poll() sees what is still on its way into a pty. */
	if (in->kind == INPUT_LINES)
		return poll(&line, 1, 0) == 0 ? in->written : in->taken;
	if (in->kind == INPUT_PIPE)
		ioctl(in->far_end, FIONREAD, &unread);
	/* The process can write to its own pipe, through /proc. */
	return in->written - MIN((uint64_t)unread, in->written - in->taken);
}

static void report_taken(struct input *in)
{
	uint8_t room[16];
	struct buf body = uplink_frame(in->uplink, room, sizeof(room));
	uint64_t taken = count_read(in);

	if (taken == in->taken)
		return;
	in->taken = taken;
	buf_be64(&body, taken);
	uplink_send(in->uplink, GUEST_TAKEN, &body);
}

/*
 * A pipe of one page turns writable only once it has been emptied, which is how
 * we hear of reads at first. The process, too, may have widened it.
 */
static void update_width(struct input *in)
{
	if (in->narrow && in->taken >= GUEST_EXACT_INPUT) {
		fcntl(in->far_end, F_SETPIPE_SZ, (int)GUEST_CHUNK_MAX);
		in->narrow = false;
	}
	if (in->narrow && fcntl(in->far_end, F_GETPIPE_SZ) != getpagesize())
		in->narrow = false;
}

/* Whether the keeper sends no more until it hears of a read. */
static bool keeper_waits(const struct input *in)
{
	return in->taken < in->written &&
	       (in->kind == INPUT_LINES || in->taken < GUEST_EXACT_INPUT);
}

static void advance(struct input *in)
{
	struct slice data = buf_slice(&in->queue);
	ssize_t n = data.len > 0 ? write(in->fd, data.ptr, data.len) : 0;

	if (n > 0) {
		buf_consume(&in->queue, (size_t)n);
		in->written += (size_t)n;
	}
	report_taken(in);
	update_width(in);

	bool queued = buf_len(&in->queue) > 0, waits = keeper_waits(in);
	if (in->ended && !queued) {
		watch_stop(&in->writable);
		closep(&in->fd);
		return;
	}
	watch_set(&in->writable,
		  queued || (waits && in->narrow) ? WATCH_WRITE : 0);
	if (waits && !in->narrow)
		timer_start(&in->recheck, RECHECK_MS);
}

static void on_writable(struct watch *w, UNUSED int events)
{
	advance(CONTAINER_OF(w, struct input, writable));
}

static void on_recheck(struct timer *t)
{
	advance(CONTAINER_OF(t, struct input, recheck));
}

void input_start(struct input *in, const struct uplink *uplink,
		 enum input_kind kind, int fd, int far_end)
{
	*in = (struct input){uplink, kind, fd, far_end};
	in->queue = buf_new(GUEST_WINDOW);
	in->narrow = kind == INPUT_PIPE && fcntl(fd, F_SETPIPE_SZ, 1) > 0;
	watch_init(&in->writable, uplink->loop, fd, on_writable);
	timer_init(&in->recheck, uplink->loop, on_recheck);
}

int input_write(struct input *in, uint64_t offset, struct slice data,
		struct err *e)
{
	if (in->kind == INPUT_NONE)
		return 0;
	if (in->ended || offset != in->received)
		return err_set(e, ERR_INVALID, "input is out of place");
	if (data.len > GUEST_WINDOW - (in->received - in->taken))
		return err_set(e, ERR_LIMIT, "input is beyond its window");
	in->received += data.len;
	buf_put(&in->queue, data);
	advance(in);
	return 0;
}

void input_end(struct input *in)
{
	if (in->kind != INPUT_PIPE)
		return;
	in->ended = true;
	advance(in);
}

void input_stop(struct input *in)
{
	if (in->kind == INPUT_NONE)
		return;
	report_taken(in);
	in->kind = INPUT_NONE;
	watch_stop(&in->writable);
	timer_stop(&in->recheck);
	closep(&in->fd);
	closep(&in->far_end);
	buf_fini(&in->queue);
}
