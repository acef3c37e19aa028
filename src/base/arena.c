#include "base/arena.h"

#include <stdalign.h>

#include "base/buf.h"
#include "base/mem.h"

#define ARENA_BLOCK_SIZE 960 /* small enough for malloc's fastest path */

struct arena_block {
	struct arena_block *older;
	size_t used, size;
	alignas(max_align_t) uint8_t data[];
};

static uint8_t *carve(struct arena *a, size_t len, size_t align)
{
	struct arena_block *block = a->newest;
	size_t at = block != NULL ? roundup(block->used, align) : 0;

	REQUIRE(len < SIZE_MAX / 2);
	if (block == NULL || at + len > block->size) {
		size_t size = MAX(len, ARENA_BLOCK_SIZE);

		block = xmalloc(sizeof(*block) + size);
		*block = (struct arena_block){.older = a->newest, .size = size};
		a->newest = block;
		at = 0;
	}
	block->used = at + len;
	return block->data + at;
}

void *arena_alloc(struct arena *a, size_t count, size_t size)
{
	size_t len = 0;

	REQUIRE(!__builtin_mul_overflow(count, size, &len));
	return memset(carve(a, len, alignof(max_align_t)), 0, len);
}

char *arena_str(struct arena *a, struct slice s)
{
	uint8_t *copy = carve(a, s.len + 1, 1);

	if (s.len > 0)
		memcpy(copy, s.ptr, s.len);
	copy[s.len] = '\0';
	return (char *)copy;
}

struct slice arena_copy(struct arena *a, struct slice s)
{
	return slice_of(arena_str(a, s), s.len);
}

struct slice arena_join(struct arena *a, struct slice first,
			struct slice second)
{
	size_t len = first.len + second.len;
	struct buf both = buf_over(arena_alloc(a, len + 1, 1), len);

	buf_put(&both, first);
	buf_put(&both, second);
	return buf_slice(&both);
}

void arena_fini(struct arena *a)
{
	while (a->newest != NULL) {
		struct arena_block *block = a->newest;

		a->newest = block->older;
		explicit_bzero(block->data, block->used);
		free(block);
	}
}
