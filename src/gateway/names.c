#include "gateway/names.h"

#include "base/mem.h"
#include "wire/gateway.h"

#define BUCKETS 1024

struct name {
	char *text;
	uint32_t older; /* in the same bucket */
};

/* Links count from 1, so that 0 ends a chain. */
struct names {
	uint32_t first, size;
	uint32_t count;
	struct name *all; /* by address */
	uint32_t newest[BUCKETS];
};

/* FNV-1a. A guest that picks colliding names slows only itself. */
static uint32_t bucket_of(const char *text)
{
	uint32_t hash = 2166136261U;

	for (; *text != '\0'; text++)
		hash = (hash ^ (uint8_t)*text) * 16777619U;
	return hash % BUCKETS;
}

struct names *names_new(void)
{
	struct names *n = NEW(struct names);

	n->all = xcalloc(GATEWAY_NAMES_MAX, sizeof(*n->all));
	return n;
}

void names_free(struct names *n)
{
	for (uint32_t i = 0; i < n->count; i++)
		free(n->all[i].text);
	free(n->all);
	free(n);
}

void names_set_pool(struct names *n, uint32_t first, uint32_t size)
{
	n->first = first;
	n->size = size;
}

bool names_find(const struct names *n, const struct host *name,
		uint32_t *address)
{
	uint32_t link = n->newest[bucket_of(name->text)];

	while (link != 0 && strcmp(n->all[link - 1].text, name->text) != 0)
		link = n->all[link - 1].older;
	*address = n->first + link - 1;
	return link != 0;
}

bool names_add(struct names *n, const struct host *name, uint32_t *address)
{
	uint32_t *newest = &n->newest[bucket_of(name->text)];

	if (n->count >= MIN(n->size, GATEWAY_NAMES_MAX))
		return false;
	*address = n->first + n->count;
	n->all[n->count] = (struct name){xstrdup(name->text), *newest};
	*newest = ++n->count;
	return true;
}

bool names_reverse(const struct names *n, uint32_t address, struct host *out)
{
	uint32_t index = address - n->first;
	struct addr bare = addr_from_v4(address);

	host_from_addr(&bare, out);
	if (index >= n->count)
		return index >= n->size;
	*out = (struct host){0};
	return slice_to_str(slice_str(n->all[index].text), out->text,
			    sizeof(out->text));
}
