/* Compiler attributes and the few macros that every file may use. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h> /* MIN, MAX */

#define MUST_CHECK __attribute__((warn_unused_result))
#define NOINLINE __attribute__((noinline))
#define NORETURN __attribute__((noreturn))
#define UNUSED __attribute__((unused))
#define PRINTF(fmt, args) __attribute__((format(printf, fmt, args)))

/* Calls fn(&variable) when the variable, always initialised, leaves scope. */
#define AUTO(fn) __attribute__((cleanup(fn)))

/* Yields a pointer or a descriptor and leaves nothing behind to clean up. */
#define TAKE(p) TAKE_LEAVING(p, NULL)
#define TAKE_FD(fd) TAKE_LEAVING(fd, -1)
#define TAKE_LEAVING(var, nothing)                                             \
	({                                                                     \
		__auto_type taken_ = (var);                                    \
		(var) = (nothing);                                             \
		taken_;                                                        \
	})

#define ARRAY_LEN(a) (sizeof(a) / sizeof((a)[0]))
#define CONTAINER_OF(p, type, member)                                          \
	((type *)(void *)((char *)(p)-offsetof(type, member)))

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

/* For broken invariants, never for bad input. Checked in every build. */
#define REQUIRE(cond)                                                          \
	((cond) ? (void)0 : require_failed(#cond, __FILE__, __LINE__))

NORETURN void require_failed(const char *cond, const char *file, int line);
