/* JSON arrays of names, as sets. */
#pragma once

#include "server/values.h"

/* The index of name; the array's size if it is not there. */
static inline size_t names_find(const json_t *names, struct slice name)
{
	size_t i = 0;

	while (i < json_array_size(names) &&
	       !slice_eq(json_slice(json_array_get(names, i)), name))
		i++;
	return i;
}

static inline bool names_have(const json_t *names, struct slice name)
{
	return names_find(names, name) < json_array_size(names);
}
