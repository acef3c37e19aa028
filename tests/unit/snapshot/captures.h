/* Making, changing and comparing captures, in the scratch folder. */
#pragma once

#include "base/dir.h"
#include "base/home.h"
#include "unit/in_scratch.h"

#define PAGE (4 * KIB)

static struct err e;

#define assert_ok(call)                                                        \
	do {                                                                   \
		if ((call) < 0)                                                \
			fail_msg("%s", e.text);                                \
	} while (0)

#define assert_fails(call, wanted, words)                                      \
	do {                                                                   \
		assert_int_equal(call, -1);                                    \
		assert_contains(e.text, words);                                \
		assert_int_equal(e.code, wanted);                              \
	} while (0)

/* The same seed gives the same bytes, which do not compress. */
static inline uint8_t *noise(size_t len, uint64_t seed)
{
	uint64_t *words = xcalloc(len / 8 + 1, 8);
	uint64_t n = seed * 0x9e3779b97f4a7c15U + 1;

	for (size_t i = 0; i <= len / 8; i++) {
		n ^= n << 13;
		n ^= n >> 7;
		words[i] = n ^= n << 17;
	}
	return (uint8_t *)words;
}

static inline void write_at(int dir, const char *name, size_t offset,
			    struct slice s)
{
	AUTO(closep) int fd = openat(dir, name, O_WRONLY | O_CREAT, 0600);

	assert_int_equal(pwrite(fd, s.ptr, s.len, (off_t)offset), s.len);
}

static inline void scribble(int dir, const char *name, size_t offset,
			    size_t len, uint64_t seed)
{
	AUTO(freep) uint8_t *bytes = noise(len, seed);

	write_at(dir, name, offset, slice_of(bytes, len));
}

static inline int empty_folder(const char *name)
{
	assert_int_equal(dir_remove(AT_FDCWD, name), 0);
	return home_subfolder(AT_FDCWD, name, &e);
}

static inline size_t count_files(int dir, const char *path)
{
	AUTO(closedirp) DIR *list = dir_list(dir, path);
	size_t count = 0;

	assert_non_null(list);
	while (dir_next(list) != NULL)
		count++;
	return count;
}

static inline void assert_same_files(int a, int b)
{
	AUTO(closedirp) DIR *list = dir_list(a, ".");

	assert_int_equal(count_files(a, "."), count_files(b, "."));
	for (const char *name = NULL; (name = dir_next(list)) != NULL;) {
		AUTO(buf_fini) struct buf left = buf_new(256 * MIB);
		AUTO(buf_fini) struct buf right = buf_new(256 * MIB);

		assert_ok(file_read(a, name, &left, &e));
		assert_ok(file_read(b, name, &right, &e));
		assert_true(slice_eq(buf_slice(&left), buf_slice(&right)));
	}
}
