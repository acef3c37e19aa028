/* What every unit test includes: cmocka, and what cmocka needs first. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/mem.h"
#include "base/slice.h"

#define TEST(name) static void name(UNUSED void **state)

#define assert_slice(slice, text)                                              \
	do {                                                                   \
		AUTO(freep) char *actual_ = slice_dup(slice);                  \
		assert_string_equal(actual_, text);                            \
	} while (0)

#define assert_contains(text, part)                                            \
	do {                                                                   \
		if (strstr(text, part) == NULL)                                \
			fail_msg("\"%s\" lacks \"%s\"", text, part);           \
	} while (0)
