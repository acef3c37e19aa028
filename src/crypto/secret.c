#include "crypto/secret.h"

#include <sys/mman.h>

#include "base/mem.h"

/*
 * The bytes have pages to themselves, so that no overread of a neighbour on
 * the heap finds them, and so that advice to the kernel covers nothing else.
 */
struct secret {
	uint8_t *pages;
	size_t len;
};

static size_t mapped_len(const struct secret *s)
{
	return MAX(s->len, 1);
}

struct secret *secret_new(struct slice bytes)
{
	struct secret *s = NEW(struct secret);

	s->len = bytes.len;
	s->pages = mmap(NULL, mapped_len(s), PROT_READ | PROT_WRITE,
			MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	REQUIRE(s->pages != MAP_FAILED);
	REQUIRE(madvise(s->pages, mapped_len(s), MADV_DONTDUMP) == 0);
	REQUIRE(madvise(s->pages, mapped_len(s), MADV_WIPEONFORK) == 0);
	/* Past RLIMIT_MEMLOCK, which may be 0, the pages can be swapped out. */
	(void)mlock(s->pages, mapped_len(s));
	if (bytes.len > 0)
		memcpy(s->pages, bytes.ptr, bytes.len);
	return s;
}

void secret_free(struct secret *s)
{
	if (s == NULL)
		return;
	explicit_bzero(s->pages, s->len);
	munmap(s->pages, mapped_len(s));
	free(s);
}

void secret_freep(struct secret **s)
{
	secret_free(TAKE(*s));
}

bool secret_equal(const struct secret *s, struct slice candidate)
{
	volatile uint8_t difference = 0; /* so that the loop cannot end early */

	if (candidate.len != s->len)
		return false;
	for (size_t i = 0; i < s->len; i++)
		difference |= s->pages[i] ^ candidate.ptr[i];
	return difference == 0;
}

struct slice secret_expose(const struct secret *s)
{
	return slice_of(s->pages, s->len);
}
