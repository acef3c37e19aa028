#include "workspace/glob.h"

#include <fnmatch.h>

#include "base/mem.h"

static bool part_matches(struct slice pattern, struct slice name)
{
	AUTO(freep) char *p = slice_dup(pattern);
	AUTO(freep) char *n = slice_dup(name);

	return fnmatch(p, n, 0) == 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): once for each ** of the operator's */
static enum glob_match match(struct slice glob, struct slice path)
{
	while (glob.len > 0) {
		struct slice part = slice_cut(&glob, '/');

		if (slice_eq(part, S("**"))) {
			while (match(glob, path) != GLOB_YES) {
				if (path.len == 0)
					return GLOB_DEEPER;
				slice_cut(&path, '/');
			}
			return GLOB_YES;
		}
		if (path.len == 0)
			return GLOB_DEEPER;
		if (!part_matches(part, slice_cut(&path, '/')))
			return GLOB_NO;
	}
	return GLOB_YES;
}

enum glob_match glob_match(const struct strings *globs, const char *path)
{
	enum glob_match best = GLOB_NO;

	for (size_t i = 0; i < globs->n && best != GLOB_YES; i++) {
		enum glob_match one =
			match(slice_str(globs->items[i]), slice_str(path));

		best = MAX(best, one);
	}
	return best;
}

char *relative_join(const char *folder, const char *name)
{
	return xasprintf("%s%s%s", folder, folder[0] != '\0' ? "/" : "", name);
}

bool relative_within(const char *path, const char *folder)
{
	size_t len = strlen(folder);

	return slice_starts_nocase(slice_str(path), slice_str(folder)) &&
	       (len == 0 || path[len] == '\0' || path[len] == '/');
}
