/* Allocation that cannot fail: exhausted memory aborts. Release with free(). */
#pragma once

#include <stdlib.h>

#include "base/cdefs.h"

MUST_CHECK void *xmalloc(size_t size);
MUST_CHECK void *xcalloc(size_t count, size_t size);
MUST_CHECK void *xreallocarray(void *p, size_t count, size_t size);
MUST_CHECK char *xstrdup(const char *s);
MUST_CHECK char *xasprintf(const char *fmt, ...) PRINTF(1, 2);

/* One zeroed object. */
#define NEW(type) ((type *)xcalloc(1, sizeof(type)))

/* For AUTO(freep), on any pointer from malloc(). */
static inline void freep(void *p)
{
	free(*(void **)p);
}
