#include "builder/collect.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "builder/staging.h"
#include "image/names.h"
#include "image/shelf.h"

static int on_named(UNUSED void *arg, UNUSED const struct label *found,
		    UNUSED int folder, UNUSED struct err *e)
{
	return 1;
}

static int is_named(int shelf, const char *hex, struct err *e)
{
	struct label pattern = {0};

	snprintf(pattern.digest, sizeof(pattern.digest), DIGEST_PREFIX "%s",
		 hex);
	return names_each_anywhere(shelf, &pattern,
				   (struct name_visitor){on_named}, e);
}

/*
 * Moves to the bin the folders that nobody holds or names. A name is only given
 * to what is held, so none can appear once we have claimed a folder.
 */
static int discard_unused(int shelf, const char *area, bool have_names,
			  size_t *count, struct err *e)
{
	AUTO(staging_end) struct staging bin = STAGING_NONE;
	AUTO(closedirp) DIR *list = dir_list(shelf, area);

	if (staging_begin(shelf, &bin, e) < 0)
		return -1;
	for (const char *name; (name = dir_next(list)) != NULL;) {
		AUTO(closep) int claimed = staging_claim(dirfd(list), name);
		int named = have_names ? is_named(shelf, name, e) : 0;

		if (named < 0)
			return -1;
		if (claimed < 0 || named)
			continue;
		if (renameat(dirfd(list), name, bin.fd, name) < 0)
			return err_sys(e, "remove %s/%s", area, name);
		++*count;
	}
	return 0;
}

int collect(int shelf, size_t *count, struct err *e)
{
	return discard_unused(shelf, SHELF_ROOTS, true, count, e);
}

/* A step that a build holds must stay within the reach of its sandboxes. */
static int on_idle_step(void *arg, const struct label *found, int folder,
			struct err *e)
{
	AUTO(closep)
	int claimed = staging_claim(*(int *)arg, digest_hex(found->digest));

	if (claimed >= 0 && unlinkat(folder, found->tag, 0) < 0 &&
	    errno != ENOENT)
		return err_sys(e, "forget a build step");
	return 0;
}

int collect_forget_steps(int shelf, struct err *e)
{
	AUTO(closep) int roots = home_subfolder(shelf, SHELF_ROOTS, e);
	size_t layers = 0;

	if (roots < 0 ||
	    names_each_anywhere(shelf, &(struct label){NAME_OF_STEPS},
				(struct name_visitor){on_idle_step, &roots},
				e) < 0)
		return -1;
	return discard_unused(shelf, SHELF_UNPACKED, false, &layers, e);
}
