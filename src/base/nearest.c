#include "base/nearest.h"

#define WORD_MAX 48
#define FRAGMENT_MIN 3

/* Edits that turn a into b, ignoring case; a swap of neighbours is one. */
static size_t edit_distance(struct slice a, struct slice b)
{
	size_t d[WORD_MAX + 1][WORD_MAX + 1] = {0};

	for (size_t i = 0; i <= a.len; i++)
		d[i][0] = i;
	for (size_t j = 0; j <= b.len; j++)
		d[0][j] = j;
	for (size_t i = 1; i <= a.len; i++) {
		for (size_t j = 1; j <= b.len; j++) {
			bool differ = ascii_lower(a.ptr[i - 1]) !=
				      ascii_lower(b.ptr[j - 1]);
			size_t gap = MIN(d[i - 1][j], d[i][j - 1]) + 1;

			d[i][j] = MIN(gap, d[i - 1][j - 1] + differ);
			if (i > 1 && j > 1 && a.ptr[i - 1] == b.ptr[j - 2] &&
			    a.ptr[i - 2] == b.ptr[j - 1])
				d[i][j] = MIN(d[i][j], d[i - 2][j - 2] + 1);
		}
	}
	return d[a.len][b.len];
}

/* As "host" is of "exact_host". */
static bool is_fragment(struct slice part, struct slice whole)
{
	return part.len >= FRAGMENT_MIN && whole.len >= part.len &&
	       memmem(whole.ptr, whole.len, part.ptr, part.len) != NULL;
}

void nearest_offer_as(struct nearest *n, struct slice word, const char *label)
{
	if (n->typed.len > WORD_MAX || word.len > WORD_MAX)
		return;
	size_t distance = edit_distance(n->typed, word);
	bool near = distance <= (MAX(n->typed.len, word.len) + 1) / 3 ||
		    is_fragment(n->typed, word) || is_fragment(word, n->typed);

	if (near && (n->best == NULL || distance < n->distance)) {
		n->best = label;
		n->distance = distance;
	}
}

void nearest_offer(struct nearest *n, const char *word)
{
	nearest_offer_as(n, slice_str(word), word);
}
