#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"

#define LOG_TEXT_MAX 2048

void log_say(const char *fmt, ...)
{
	char text[LOG_TEXT_MAX] = "";
	/* On the stack, so that exhausted memory can still be reported. */
	uint8_t room[4 * LOG_TEXT_MAX + 64];
	struct buf out = buf_over(room, sizeof(room));
	struct err ignored;
	va_list ap;

	va_start(ap, fmt);
	vsnprintf(text, sizeof(text), fmt, ap);
	va_end(ap);

	struct slice rest = slice_str(text);
	buf_str(&out, "airlock: ");
	do {
		text_printable(&out, slice_cut(&rest, '\n'));
		buf_u8(&out, '\n');
	} while (rest.len > 0);
	if (fd_write_all(STDERR_FILENO, buf_slice(&out), &ignored) < 0)
		return; /* there is nobody left to tell */
}

void require_failed(const char *cond, const char *file, int line)
{
	log_say("%s:%d: broken invariant: %s", file, line, cond);
	abort();
}
