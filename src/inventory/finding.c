#include "inventory/finding.h"

struct finding *findings_add(struct findings *list, const struct finding *f)
{
	if (list->count == FINDINGS_MAX) {
		list->overflowed = true;
		return NULL;
	}

	struct finding *copy = arena_alloc(&list->arena, 1, sizeof(*copy));

	*copy = *f;
	if (list->last != NULL)
		list->last->next = copy;
	else
		list->first = copy;
	list->last = copy;
	list->count++;
	return copy;
}

void findings_fini(struct findings *list)
{
	arena_fini(&list->arena);
	*list = (struct findings){0};
}
