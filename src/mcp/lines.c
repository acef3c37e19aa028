#include "mcp/lines.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "mcp/rpc.h"

#define CHUNK_SIZE (64 * KIB)
#define OUT_MAX (2 * RPC_LINE_MAX) /* a tool's answer, and one other */

void lines_close(struct lines *l)
{
	l->closed = true;
	watch_stop(&l->reader);
	watch_stop(&l->writer);
}

static void hang_up(struct lines *l)
{
	lines_close(l);
	l->ops->on_close(l->owner);
}

static void deliver(struct lines *l)
{
	struct slice line = slice_trim(buf_slice(&l->line));

	if (l->line.bad)
		l->ops->on_overlong(l->owner);
	else if (line.len > 0)
		l->ops->on_line(l->owner, line);
	buf_clear(&l->line);
}

static void take_lines(struct lines *l)
{
	while (!l->closed && buf_len(&l->out) == 0 && buf_len(&l->chunk) > 0) {
		struct slice rest = buf_slice(&l->chunk);
		size_t end = slice_find(rest, '\n');

		buf_put(&l->line, slice_head(rest, end));
		buf_consume(&l->chunk, MIN(end + 1, rest.len));
		if (end < rest.len)
			deliver(l);
	}
	if (!l->closed && buf_len(&l->out) == 0)
		watch_set(&l->reader, WATCH_READ);
}

static void on_readable(struct watch *w, UNUSED int events)
{
	struct lines *l = CONTAINER_OF(w, struct lines, reader);
	uint8_t *room = buf_reserve(&l->chunk, CHUNK_SIZE);

	REQUIRE(room != NULL);
	ssize_t n = read(STDIN_FILENO, room, CHUNK_SIZE);

	if (n > 0) {
		buf_commit(&l->chunk, (size_t)n);
		take_lines(l);
	} else if (n == 0 || (errno != EAGAIN && errno != EINTR)) {
		hang_up(l);
	}
}

/* A pipe that is ready takes PIPE_BUF bytes without blocking. */
static void on_writable(struct watch *w, UNUSED int events)
{
	struct lines *l = CONTAINER_OF(w, struct lines, writer);
	struct slice part = slice_head(buf_slice(&l->out), PIPE_BUF);
	ssize_t n = write(STDOUT_FILENO, part.ptr, part.len);

	if (n < 0 && errno != EAGAIN && errno != EINTR) {
		hang_up(l);
		return;
	}
	buf_consume(&l->out, (size_t)MAX(n, 0));
	if (buf_len(&l->out) > 0)
		return;
	watch_stop(&l->writer);
	l->ops->on_drain(l->owner);
	take_lines(l);
}

void lines_flush(struct lines *l)
{
	REQUIRE(!l->out.bad);
	if (l->closed)
		return;
	watch_stop(&l->reader);
	watch_set(&l->writer, WATCH_WRITE);
}

void lines_init(struct lines *l, struct loop *loop, const struct lines_ops *ops,
		void *owner)
{
	*l = (struct lines){ops, owner, .chunk = buf_new(CHUNK_SIZE),
			    .line = buf_new(RPC_LINE_MAX),
			    .out = buf_new(OUT_MAX)};
	watch_init(&l->reader, loop, STDIN_FILENO, on_readable);
	watch_init(&l->writer, loop, STDOUT_FILENO, on_writable);
	watch_set(&l->reader, WATCH_READ);
}

void lines_fini(struct lines *l)
{
	lines_close(l);
	buf_fini(&l->chunk);
	buf_fini(&l->line);
	buf_fini(&l->out);
}
