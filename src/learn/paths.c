#include "learn/paths.h"

#include <ctype.h>

#include "base/text.h"
#include "policy/path.h"

#define SEGMENT_MAX 64
#define PREFIX_MAX (PATH_SAFE_MAX + PATHS_DEPTH_MAX * (SEGMENT_MAX + 1))

/* One run of letters and digits, such as cus or NffrFeUfNV2Hib. */
static bool is_id_word(struct slice word)
{
	size_t digits = 0, hex = 0, upper = 0, lower = 0;

	for (size_t i = 0; i < word.len; i++) {
		digits += isdigit(word.ptr[i]) != 0;
		upper += isupper(word.ptr[i]) != 0;
		lower += islower(word.ptr[i]) != 0;
		hex += text_hex_digit(word.ptr[i]) >= 0;
	}
	if (digits == word.len)
		return digits >= 3;
	if (hex == word.len && word.len >= (digits > 0 ? 7 : 12))
		return true;
	/* In camelCase, most letters are small. */
	return word.len >= 8 &&
	       (digits >= 3 || (digits > 0 && upper > 0 && word.len >= 12) ||
		(lower > 0 && 3 * upper >= word.len));
}

static bool is_numeral(struct slice s)
{
	for (size_t i = 0; i < s.len; i++)
		if (!isdigit(s.ptr[i]) && s.ptr[i] != '.' && s.ptr[i] != '-')
			return false;
	return true;
}

/* 2, 1.1 or 2010-04-01. */
static bool is_version(struct slice s)
{
	return is_numeral(s) &&
	       (s.len == 1 || (s.len == 3 && s.ptr[1] == '.') ||
		(s.len == 10 && s.ptr[4] == '-' && s.ptr[7] == '-'));
}

static bool is_id(struct slice segment, struct slice before)
{
	if (is_numeral(segment))
		return !is_version(segment) ||
		       (before.len > 0 && !slice_eq(before, S("api")));
	while (segment.len > 0) {
		size_t len = 0;

		while (len < segment.len && ascii_is_alnum(segment.ptr[len]))
			len++;
		if (is_id_word(slice_head(segment, len)))
			return true;
		segment = slice_skip(segment, len + 1);
	}
	return false;
}

static bool is_name(struct slice segment)
{
	for (size_t i = 0; i < segment.len; i++)
		if (!ascii_is_alnum(segment.ptr[i]) &&
		    !slice_has(S("-._~:$"), segment.ptr[i]) &&
		    (i > 0 || segment.ptr[i] != '@'))
			return false;
	return segment.len > 0 && segment.len <= SEGMENT_MAX &&
	       !slice_ends(segment, S("."));
}

static struct slice without_slash(struct slice floor)
{
	return slice_head(floor, floor.len - slice_ends(floor, S("/")));
}

struct slice paths_fold(struct slice path, struct slice floor)
{
	size_t start = without_slash(floor).len, ends[PATHS_DEPTH_MAX], n = 0;
	struct slice rest = slice_skip(path, start),
		     before = slice_head(floor, start);
	struct path read;

	if (!slice_starts(path, floor) || !slice_starts(rest, S("/")))
		return S("");
	rest = slice_skip(rest, 1);
	for (size_t end = start; n < ARRAY_LEN(ends) && rest.len > 0;) {
		struct slice segment = slice_cut(&rest, '/');

		/* npm's @scope%2fname lies under @scope. */
		if (slice_starts(segment, S("@")) && slice_has(segment, '%')) {
			segment = slice_cut(&segment, '%');
			rest = S("");
		}
		if (!is_name(segment) || is_id(segment, before))
			break;
		ends[n++] = end += 1 + segment.len;
		before = segment;
	}
	path_read(path, &read);
	while (n > 0 && !path_stays_under(&read, slice_head(path, ends[n - 1])))
		n--;
	return n > 0 ? slice_skip(slice_head(path, ends[n - 1]), start) : S("");
}

void paths_add(struct path_tree *t, struct slice folded, struct arena *arena,
	       size_t *budget)
{
	for (folded = slice_skip(folded, 1); folded.len > 0 && !t->whole;) {
		struct slice name = slice_cut(&folded, '/');
		struct path_tree **at = &t->first;
		size_t siblings = 0;

		for (; *at != NULL && !slice_eq((*at)->name, name); siblings++)
			at = &(*at)->next;
		if (*at == NULL &&
		    (siblings == PATHS_FANOUT_MAX || *budget == 0))
			break;
		if (*at == NULL) {
			*at = arena_alloc(arena, 1, sizeof(**at));
			(*at)->name = arena_copy(arena, name);
			--*budget;
		}
		t = *at;
	}
	t->whole = true;
}

struct walk {
	char prefix[PREFIX_MAX];
	size_t count;
	void (*visit)(void *arg, struct slice prefix); /* NULL only counts */
	void *arg;
};

/* NOLINTNEXTLINE(misc-no-recursion): at most PATHS_DEPTH_MAX deep */
static void walk(struct walk *w, const struct path_tree *t, size_t len,
		 size_t depth)
{
	if (t->whole || depth == 0) {
		w->count++;
		if (w->visit != NULL)
			w->visit(w->arg, slice_of(w->prefix, len));
		return;
	}
	for (t = t->first; t != NULL; t = t->next) {
		struct buf tail =
			buf_over(w->prefix + len, sizeof(w->prefix) - len);

		if (len == 0 || w->prefix[len - 1] != '/')
			buf_u8(&tail, '/');
		buf_put(&tail, t->name);
		REQUIRE(!tail.bad);
		walk(w, t, len + buf_len(&tail), depth - 1);
	}
}

void paths_each(const struct path_tree *t, struct slice floor,
		void (*visit)(void *arg, struct slice prefix), void *arg)
{
	struct walk w = {.arg = arg};
	size_t depth = PATHS_DEPTH_MAX + 1;

	REQUIRE(floor.len <= PATH_SAFE_MAX);
	if (floor.len > 0)
		memcpy(w.prefix, floor.ptr, floor.len);
	do {
		w.count = 0;
		walk(&w, t, floor.len, --depth);
	} while (w.count > PATHS_PREFIXES_MAX);
	w.visit = visit;
	walk(&w, t, floor.len, depth);
}
