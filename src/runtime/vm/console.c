#include "runtime/vm/console.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "runtime/vm/boot.h"

#define READ_BYTES (4 * KIB)
#define READS_MAX 16 /* at one time: as much as a pipe holds */
/* between times, so that a flood costs the keeper little */
#define REST_MS 100
#define LINE_SHOWN 160 /* bytes of one line */
#define LINES_SHOWN 12
#define INDENT "\n  | "

/* What starts the line that says why a machine stopped. */
static const struct slice failures[] = {
	S_INIT(BOOT_FAILED),
	S_INIT("Kernel panic"),
	S_INIT("KVM internal error"),
};

/* The kernel puts the time, and perhaps the caller, in brackets. */
static struct slice unstamped(struct slice line)
{
	while (slice_starts(line, S("[")))
		slice_cut(&line, ']');
	return slice_trim(line);
}

/* The machine has outlived any earlier cause. */
static void note_cause(struct vm_console *c, struct slice line)
{
	for (size_t i = 0; i < ARRAY_LEN(failures); i++) {
		if (!slice_starts(line, failures[i]))
			continue;
		struct buf out = buf_over(c->cause, sizeof(c->cause) - 1);

		memset(c->cause, 0, sizeof(c->cause));
		text_printable(&out, slice_head(line, out.cap));
		c->cause_end = buf_len(&c->text);
	}
}

/* A cause goes with its line: the machine cannot have stopped for it. */
static void forget_oldest(struct vm_console *c, size_t len)
{
	buf_consume(&c->text, len);
	c->cause_end -= MIN(c->cause_end, len);
	if (c->cause_end == 0)
		c->cause[0] = '\0';
}

static struct slice last_line(const struct vm_console *c)
{
	struct slice text = buf_slice(&c->text);

	return slice_skip(text, text.len - MIN(c->line_len, text.len));
}

/* piece has no newline. Only the start of a long line is kept. */
static void extend_line(struct vm_console *c, struct slice piece)
{
	piece = slice_head(piece, READ_BYTES - c->line_len);
	if (buf_len(&c->text) + piece.len >= VM_CONSOLE_KEPT)
		forget_oldest(c, VM_CONSOLE_KEPT / 2);
	buf_put(&c->text, piece);
	c->line_len += piece.len;
	/* Not only at the line's end: the victim may be reported by then. */
	if (piece.len > 0 && slice_holds(last_line(c), S("ut of memory: Kill")))
		c->out_of_memory = true;
}

void vm_console_put(struct vm_console *c, struct slice text)
{
	while (text.len > 0) {
		bool ends = slice_has(text, '\n');

		extend_line(c, slice_cut(&text, '\n'));
		if (!ends)
			return;
		note_cause(c, unstamped(last_line(c)));
		buf_u8(&c->text, '\n');
		c->line_len = 0;
	}
}

void vm_console_read(struct vm_console *c)
{
	uint8_t room[READ_BYTES];

	for (int i = 0; i < READS_MAX && c->fd >= 0; i++) {
		ssize_t n = read(c->fd, room, sizeof(room));

		if (n < 0 && (errno == EAGAIN || errno == EINTR))
			return;
		if (n > 0) {
			vm_console_put(c, slice_of(room, (size_t)n));
			continue;
		}
		watch_stop(&c->watch);
		closep(&c->fd);
	}
}

static void on_readable(struct watch *w, UNUSED int events)
{
	struct vm_console *c = CONTAINER_OF(w, struct vm_console, watch);

	watch_stop(w);
	timer_start(&c->rest, REST_MS);
	vm_console_read(c);
}

static void on_rested(struct timer *t)
{
	struct vm_console *c = CONTAINER_OF(t, struct vm_console, rest);

	if (c->fd >= 0)
		watch_set(&c->watch, WATCH_READ);
}

void vm_console_init(struct vm_console *c, struct loop *loop, int fd)
{
	*c = (struct vm_console){.fd = fd, .text = buf_new(VM_CONSOLE_KEPT)};
	timer_init(&c->rest, loop, on_rested);
	watch_init(&c->watch, loop, fd, on_readable);
	watch_set(&c->watch, WATCH_READ);
}

void vm_console_fini(struct vm_console *c)
{
	watch_stop(&c->watch);
	timer_stop(&c->rest);
	closep(&c->fd);
	buf_fini(&c->text);
}

/* What follows the last `count` lines' start, leaving blank ones uncounted. */
static struct slice last_lines(struct slice text, size_t count)
{
	size_t start = text.len;

	for (size_t end = start; start > 0 && count > 0; end = start) {
		const uint8_t *newline = memrchr(text.ptr, '\n', end - 1);

		start = newline != NULL ? (size_t)(newline - text.ptr) + 1 : 0;
		count -= slice_trim(slice_of(text.ptr + start, end - start))
				 .len > 0;
	}
	return slice_skip(text, start);
}

static void quote_lines(struct buf *out, struct slice text)
{
	if (slice_trim(text).len > 0)
		buf_str(out, "\nthe console's last lines:");
	while (text.len > 0) {
		struct slice line = slice_trim(slice_cut(&text, '\n'));

		if (line.len == 0)
			continue;
		buf_str(out, INDENT);
		text_printable(out, slice_head(line, LINE_SHOWN));
	}
}

void vm_console_explain(const struct vm_console *c, struct err *e)
{
	struct slice text = buf_slice(&c->text);
	size_t len = strlen(e->text);

	if (c->cause[0] != '\0') {
		snprintf(e->text + len, sizeof(e->text) - len, ": %s",
			 c->cause);
		/* What led up to it says more than the registers after it. */
		text = slice_head(text, c->cause_end);
	}
	len = strlen(e->text);
	for (size_t count = LINES_SHOWN; count > 0; count--) {
		struct buf out = buf_over(e->text + len, sizeof(e->text) - len);

		quote_lines(&out, last_lines(text, count));
		buf_u8(&out, '\0');
		if (!out.bad)
			return;
	}
	e->text[len] = '\0';
}
