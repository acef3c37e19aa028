#include "keeper/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "keeper/notice.h"

#define LOG_PREFIX "airlock: "

static void say_line(struct relay *r)
{
	struct slice line = buf_slice(&r->line);

	if (slice_starts(line, S(LOG_PREFIX)))
		line = slice_skip(line, strlen(LOG_PREFIX));
	if (line.len > 0 && r->said < RELAY_LINES_MAX && notice_has_room()) {
		r->said++;
		log_say("gateway: %.*s", SLICE_FMT(line));
	}
	buf_clear(&r->line);
}

/* False if there was nothing to read. */
static bool read_some(struct relay *r)
{
	uint8_t bytes[16 * KIB];
	ssize_t n = read(r->fd, bytes, sizeof(bytes));

	if (n == 0 || (n < 0 && errno != EAGAIN))
		watch_stop(&r->io);
	for (ssize_t i = 0; i < n && r->said < RELAY_LINES_MAX; i++) {
		if (bytes[i] == '\n')
			say_line(r);
		else
			buf_u8(&r->line, bytes[i]);
	}
	return n > 0;
}

static void on_readable(struct watch *w, UNUSED int events)
{
	read_some(CONTAINER_OF(w, struct relay, io));
}

void relay_init(struct relay *r, struct loop *loop)
{
	*r = (struct relay){
		.loop = loop, .fd = -1, .line = buf_new(RELAY_LINE_MAX)};
}

int relay_open(struct relay *r, struct err *e)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return err_sys(e, "make a pipe");
	r->fd = ends[0];
	watch_init(&r->io, r->loop, r->fd, on_readable);
	watch_set(&r->io, WATCH_READ);
	return ends[1];
}

void relay_close(struct relay *r)
{
	while (r->fd >= 0 && read_some(r))
		continue;
	say_line(r);
	watch_stop(&r->io);
	closep(&r->fd);
	buf_fini(&r->line);
}
