/* What a hostile gateway may write to its standard error. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "fuzz/fuzz.h"
#include "keeper/relay.h"

#define LABEL "gateway: "

static unsigned lines;

/* These two stand in for base/log.c. */
void log_say(const char *fmt, ...)
{
	char text[2 * RELAY_LINE_MAX];
	va_list ap;

	va_start(ap, fmt);
	vsnprintf(text, sizeof(text), fmt, ap);
	va_end(ap);
	REQUIRE(slice_starts(slice_str(text), S(LABEL)));
	REQUIRE(strlen(text) <= strlen(LABEL) + RELAY_LINE_MAX);
	REQUIRE(strchr(text, '\n') == NULL && ++lines <= RELAY_LINES_MAX);
}

void require_failed(const char *cond, const char *file, int line)
{
	fprintf(stderr, "%s:%d: %s\n", file, line, cond);
	abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct loop *loop = loop_new();
	struct relay relay;
	struct err e;

	lines = 0;
	relay_init(&relay, loop);
	int fd = relay_open(&relay, &e);
	for (struct slice rest = slice_of(data, size); rest.len > 0;) {
		/* The input also chooses where it is split. */
		struct slice piece = slice_head(rest, 1U + rest.ptr[0]);

		REQUIRE(write(fd, piece.ptr, piece.len) == (ssize_t)piece.len);
		rest = slice_skip(rest, piece.len);
		loop_poll(loop);
	}
	close(fd);
	relay_close(&relay);
	loop_free(loop);
	return 0;
}
