#include "base/json_weight.h"

size_t json_weight(struct slice text)
{
	/* An object, an array, a key, and any value. */
	static const uint8_t cost[UINT8_MAX + 1] = {
		['{'] = 232, ['['] = 128, [':'] = 96, [','] = 80};
	size_t weight = text.len;
	bool quoted = false;

	for (size_t i = 0; i < text.len; i++) {
		if (text.ptr[i] == '"')
			quoted = !quoted;
		else if (!quoted)
			weight += cost[text.ptr[i]];
		else if (text.ptr[i] == '\\')
			i++;
	}
	return weight;
}
