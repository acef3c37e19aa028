/*
 * Compiles a table of seccomp rules to C while airlock is being built, so that
 * no program loads libseccomp or spends time on it when it starts.
 */
#pragma once

#include <seccomp.h>

#include "base/cdefs.h"

/* The system call gets the action if every test of its arguments holds. */
struct filter_rule {
	uint32_t action;
	int call;
	struct scmp_arg_cmp tests[3]; /* up to the first that is zeroed */
};

#define FILTER_RULE(action, call, ...)                                         \
	{                                                                      \
		action, SCMP_SYS(call),                                        \
		{                                                              \
			__VA_ARGS__                                            \
		}                                                              \
	}

/* The kernel reads only the low half of an int, so only that is compared. */
#define ARG_IS(n, value) ARG_BITS(n, 0xffffffff, value)
#define ARG_HAS(n, bits) ARG_BITS(n, bits, bits)
#define ARG_LACKS(n, bits) ARG_BITS(n, bits, 0)
#define ARG_BITS(n, mask, value)                                               \
	{                                                                      \
		n, SCMP_CMP_MASKED_EQ, mask, value                             \
	}
#define ARG_ABOVE(n, value)                                                    \
	{                                                                      \
		n, SCMP_CMP_GT, value, 0                                       \
	}

/*
 * Prints the array `name` of struct sock_filter, or exits. Calls newer than our
 * tables get ENOSYS, and those of another architecture kill.
 */
void filter_print(const char *name, uint32_t otherwise,
		  const struct filter_rule *rules, size_t count);
