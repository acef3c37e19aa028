#include "base/err.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

PRINTF(3, 0)
static void format_with_cause(struct err *e, const char *cause, const char *fmt,
			      va_list ap)
{
	char text[sizeof(e->text)] = ""; /* the arguments may point into *e */

	vsnprintf(text, sizeof(text), fmt, ap);
	size_t len = strlen(text);
	if (cause[0] != '\0')
		snprintf(text + len, sizeof(text) - len, ": %s", cause);
	memcpy(e->text, text, sizeof(text));
}

void err_fill(struct err *e, enum err_code code, const char *fmt, ...)
{
	va_list ap;

	va_start(ap, fmt);
	format_with_cause(e, "", fmt, ap);
	va_end(ap);
	e->code = code;
	e->sys = 0;
}

void err_fill_sys(struct err *e, const char *fmt, ...)
{
	int sys = errno;
	va_list ap;

	va_start(ap, fmt);
	format_with_cause(e, strerror(sys), fmt, ap);
	va_end(ap);
	e->code = sys == ENOENT ? ERR_NOT_FOUND : ERR_FAILED;
	e->sys = sys;
}

void err_prefix(struct err *e, const char *fmt, ...)
{
	va_list ap;

	va_start(ap, fmt);
	format_with_cause(e, e->text, fmt, ap);
	va_end(ap);
}
