#include "snapshot/known.h"

#include "base/mem.h"

#define FIRST_SIZE 4096

void known_fini(struct known *k)
{
	free(k->slots);
	*k = (struct known){0};
}

/* Addresses are keyed, so a guest cannot choose pages that crowd one slot. */
static struct known_piece *slot_of(const struct known *k,
				   const struct address *a)
{
	size_t at = 0;

	memcpy(&at, a->bytes, sizeof(at));
	for (;; at++) {
		struct known_piece *slot = &k->slots[at & (k->size - 1)];

		if (!slot->used || memcmp(&slot->address, a, sizeof(*a)) == 0)
			return slot;
	}
}

const struct known_piece *known_find(const struct known *k,
				     const struct address *a)
{
	const struct known_piece *slot = k->size > 0 ? slot_of(k, a) : NULL;

	return slot != NULL && slot->used ? slot : NULL;
}

static void grow(struct known *k)
{
	AUTO(known_fini) struct known old = *k;

	k->size = MAX(2 * old.size, FIRST_SIZE);
	k->slots = xcalloc(k->size, sizeof(*k->slots));
	for (size_t i = 0; i < old.size; i++)
		if (old.slots[i].used)
			*slot_of(k, &old.slots[i].address) = old.slots[i];
}

void known_add(struct known *k, const struct address *a, size_t chunk,
	       size_t number)
{
	if (k->count == KNOWN_MAX || known_find(k, a) != NULL)
		return;
	if (k->count >= k->size / 4 * 3)
		grow(k);
	*slot_of(k, a) = (struct known_piece){*a, (uint32_t)chunk,
					      (uint16_t)number, true};
	k->count++;
}
