#include "base/mem.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"

static void *or_abort(void *p)
{
	if (p == NULL) {
		log_say("out of memory");
		abort();
	}
	return p;
}

void *xmalloc(size_t size)
{
	return or_abort(malloc(MAX(size, 1)));
}

void *xcalloc(size_t count, size_t size)
{
	return or_abort(calloc(MAX(count, 1), MAX(size, 1)));
}

void *xreallocarray(void *p, size_t count, size_t size)
{
	return or_abort(reallocarray(p, MAX(count, 1), MAX(size, 1)));
}

char *xstrdup(const char *s)
{
	return or_abort(strdup(s));
}

char *xasprintf(const char *fmt, ...)
{
	char *s = NULL;
	va_list ap;

	va_start(ap, fmt);
	int len = vasprintf(&s, fmt, ap);
	va_end(ap);
	return or_abort(len < 0 ? NULL : s);
}
