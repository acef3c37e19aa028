#include "builder/dockerfile/ignore.h"

#include <fnmatch.h>

#include "base/mem.h"
#include "builder/dockerfile/parse.h"
#include "builder/dockerfile/place.h"

#define ANY_FOLDERS S("**")

static void add_rule(struct ignore *ig, char sign, struct slice pattern)
{
	AUTO(freep) char *given = slice_dup(slice_trim(pattern));
	AUTO(freep) char *clean = place_clean(given, NULL);
	AUTO(buf_fini) struct buf rule = buf_new(4 * IGNORE_MAX);

	buf_u8(&rule, (uint8_t)sign);
	for (struct slice rest = slice_str(clean); rest.len > 0;) {
		struct slice part = slice_cut(&rest, '/');

		/* "**.o" crosses folders too. */
		if (slice_starts(part, ANY_FOLDERS) && part.len > 2)
			buf_str(&rule, "**/");
		buf_printf(&rule, "%.*s/", SLICE_FMT(part));
	}
	if (clean[0] != '\0')
		strings_add(&ig->rules, &ig->arena, buf_slice(&rule));
}

void ignore_read(struct ignore *ig, struct slice text)
{
	for (text = without_byte_order_mark(text); text.len > 0;) {
		struct slice line = slice_cut(&text, '\n');

		if (slice_starts(line, S("#")))
			continue;
		line = slice_trim(line);
		if (slice_starts(line, S("!")))
			add_rule(ig, '+', slice_skip(line, 1));
		else
			add_rule(ig, '-', line);
	}
}

void ignore_fini(struct ignore *ig)
{
	arena_fini(&ig->arena);
	*ig = (struct ignore){0};
}

static bool part_matches(struct slice part, struct slice name)
{
	char pattern[PATH_MAX], text[NAME_MAX + 1];

	return slice_to_str(part, pattern, sizeof(pattern)) &&
	       slice_to_str(name, text, sizeof(text)) &&
	       fnmatch(pattern, text, 0) == 0;
}

/* As for any glob, only the last wildcard ever needs to take more. */
static bool matches_start(struct slice pattern, struct slice path)
{
	struct slice retry_pattern = {0}, retry_path = {0};

	while (pattern.len > 0) {
		struct slice part = slice_cut(&pattern, '/');

		if (path.len == 0)
			return false;
		if (slice_eq(part, ANY_FOLDERS)) {
			retry_pattern = pattern;
			retry_path = path;
		} else if (!part_matches(part, slice_cut(&path, '/'))) {
			if (retry_path.len == 0)
				return false;
			slice_cut(&retry_path, '/');
			pattern = retry_pattern;
			path = retry_path;
		}
	}
	return true;
}

bool ignore_covers(const struct ignore *ig, const char *path)
{
	for (size_t i = ig->rules.n; i-- > 0;)
		if (matches_start(slice_str(ig->rules.items[i] + 1),
				  slice_str(path)))
			return ig->rules.items[i][0] == '-';
	return false;
}

static bool reaches_below(struct slice pattern, struct slice folder)
{
	while (pattern.len > 0 && folder.len > 0) {
		struct slice part = slice_cut(&pattern, '/');

		if (slice_eq(part, ANY_FOLDERS))
			return true;
		if (!part_matches(part, slice_cut(&folder, '/')))
			return false;
	}
	return pattern.len > 0;
}

bool ignore_may_keep_below(const struct ignore *ig, const char *folder)
{
	for (size_t i = 0; i < ig->rules.n; i++)
		if (ig->rules.items[i][0] == '+' &&
		    reaches_below(slice_str(ig->rules.items[i] + 1),
				  slice_str(folder)))
			return true;
	return false;
}
