#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "runtime/runtime.h"

void runtime_add_caveat(struct runtime *rt, const char *fmt, ...)
{
	size_t len = strlen(rt->caveats);
	char line[256];
	va_list args;

	va_start(args, fmt);
	vsnprintf(line, sizeof(line), fmt, args);
	va_end(args);
	snprintf(rt->caveats + len, sizeof(rt->caveats) - len, "%s\n", line);
}
