/* Deleting on the host: only what is as the sandbox saw it, and is not held. */
#include <errno.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "workspace/apply_state.h"
#include "workspace/glob.h"
#include "workspace/place.h"

static int forget(struct applier *a, struct ledger_line *line)
{
	if (line->flags == 0)
		return 0;
	return ledger_note(&a->ledger, line, 0, 0, NULL, a->e);
}

static int keep_held(struct applier *a, const char *path, const char *why)
{
	/* The sandbox cannot have meant what it could not see. */
	if (why != HELD_HIDDEN)
		summary_add(a->summary, OUTCOME_HELD, path, why);
	return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): at most PATH_MAX / 2 deep */
static int remove_folder(struct applier *a, struct folder_pair *f,
			 struct ledger_line *line, const struct stat *st)
{
	struct folder_pair *in = f->parent;

	errno = ENAMETOOLONG;
	if (strlen(f->place) < PATH_MAX)
		f->host = openat(in->host, f->name, DIR_OPEN);
	if (f->host < 0) {
		apply_fail(a, f->place);
		return 0;
	}
	folder_pair_learn(a, f);
	if (filter_is_repository(f->zone, f->host))
		return keep_held(a, f->path, HELD_REPOSITORY);
	line->spared = false;
	f->moved = in->moved || apply_was_moved(a, line, st);
	if (remove_others(a, f, &(struct strings){0}) < 0)
		return -1;
	if (unlinkat(in->host, f->name, AT_REMOVEDIR) == 0)
		return forget(a, line) < 0 ? -1 : 1;
	if (errno != ENOTEMPTY && errno != EEXIST)
		apply_fail(a, f->place);
	return 0;
}

/* Without the sandbox's packed-refs, a ref that it has packed would be lost. */
static bool may_lose_history(const struct folder_pair *in)
{
	return in->zone == ZONE_OBJECTS ||
	       (in->zone == ZONE_DATA && in->repository != NULL &&
		in->repository->packs_differ);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
int remove_entry(struct applier *a, struct folder_pair *in, const char *name)
{
	AUTO(folder_pair_fini)
	struct folder_pair f = {in, name, relative_join(in->path, name),
				relative_join(in->place, name), -1};
	struct stat st;

	if (fstatat(in->host, name, &st, AT_SYMLINK_NOFOLLOW) < 0) {
		if (errno == ENOENT)
			return 1;
		apply_fail(a, f.place);
		return 0;
	}

	struct ledger_line *line = ledger_find(&a->ledger, f.place);
	const char *why =
		filter_judge(a->order->filter, in->zone, f.path, ITEM_REMOVED);
	line->seen = line->spared = true;
	if (why != NULL && !(S_ISDIR(st.st_mode) && line->flags & LEDGER_OURS &&
			     why == HELD_REPOSITORY))
		return keep_held(a, f.path, why);
	if (may_lose_history(in) ||
	    (in->repository != NULL && filter_is_litter(name)))
		return 0;
	if (S_ISDIR(st.st_mode))
		return remove_folder(a, &f, line, &st);
	if (!apply_is_untouched(a, in, line, &st)) {
		summary_add(a->summary, OUTCOME_CONFLICT, f.place,
			    "changed here and gone inside; kept");
		return 0;
	}
	if (apply_displace(a, in->host, name, NULL) < 0) {
		apply_fail(a, f.place);
		return 0;
	}
	apply_count(a, in, OUTCOME_DELETED, f.place);
	return forget(a, line) < 0 ? -1 : 1;
}

static int by_text(const void *key, const void *item)
{
	return strcmp(key, *(const char *const *)item);
}

/* The versions that this sandbox's conflicts have left are not its to remove.
 */
/* NOLINTNEXTLINE(misc-no-recursion) */
int remove_others(struct applier *a, struct folder_pair *in,
		  const struct strings *kept)
{
	AUTO(closedirp) DIR *list = dir_list(in->host, ".");

	if (list == NULL)
		apply_fail(a, in->place);
	for (const char *name; (name = dir_next(list)) != NULL;)
		if (strstr(name, a->draft) == NULL &&
		    (kept->n == 0 ||
		     bsearch(name, kept->items, kept->n, sizeof(char *),
			     by_text) == NULL) &&
		    remove_entry(a, in, name) < 0)
			return -1;
	return 0;
}

static void remove_ours(struct applier *a, const struct ledger_line *line)
{
	const char *name = NULL;
	AUTO(closep)
	int dir = place_open_parent(a->order->root, line->path, &name);
	struct stat st;

	if (dir < 0 || fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return;
	if (line->flags & LEDGER_FOLDER)
		unlinkat(dir, name, AT_REMOVEDIR); /* if it is empty */
	else if (!ledger_vouches(line, &st))
		summary_add(a->summary, OUTCOME_CONFLICT, line->path,
			    "changed here and gone inside; kept");
	else if (unlinkat(dir, name, 0) < 0)
		apply_fail(a, line->path);
	else
		summary_add(a->summary, OUTCOME_DELETED, line->path, NULL);
}

/* In a folder that was not gone through, to be unseen means nothing. */
static bool is_spared(struct applier *a, const char *place)
{
	AUTO(freep) char *above = xstrdup(place);

	for (char *slash; (slash = strrchr(above, '/')) != NULL;) {
		*slash = '\0';
		if (ledger_find(&a->ledger, above)->spared)
			return true;
	}
	return false;
}

int remove_unseen(struct applier *a)
{
	for (struct ledger_line *line = a->ledger.newest; line != NULL;
	     line = line->older) {
		if (line->seen || line->flags & LEDGER_TWIN ||
		    is_spared(a, line->path))
			continue;
		if (line->flags & LEDGER_OURS &&
		    filter_judge(a->order->filter, ZONE_WORK, line->path,
				 ITEM_REMOVED) == NULL)
			remove_ours(a, line);
		if (forget(a, line) < 0)
			return -1;
	}
	return 0;
}

void remove_leaving_links(struct applier *a)
{
	for (size_t i = 0; i < a->links.n; i++) {
		const char *place = a->links.items[i], *name = NULL;
		AUTO(closep)
		int dir = place_open_parent(a->order->root, place, &name);
		char target[PATH_MAX] = "";

		if (readlinkat(dir, name, target, sizeof(target) - 1) < 0 ||
		    filter_link_stays(a->order->filter, a->order->root, place,
				      target))
			continue;
		if (unlinkat(dir, name, 0) < 0)
			apply_fail(a, place);
		else
			summary_add(a->summary, OUTCOME_DELETED, place,
				    HELD_LINK);
	}
}
