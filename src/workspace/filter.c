#include "workspace/filter.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/openat2.h>
#include <strings.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "runtime/path.h"
#include "workspace/glob.h"

#define OBJECT_ID_LEN 40

const char HELD_HIDDEN[] = "hidden or replaced inside";
const char HELD_GIT[] = "git's hooks or settings";
const char HELD_GIT_OTHER[] = "not among the files that git only reads";
const char HELD_REPOSITORY[] = "makes, moves or removes a repository";
const char HELD_LINK[] = "a link that leaves the folder";

/* See gitrepository-layout(5). */
static const char *const settings[] = {
	"config",     "config.worktree", "hooks",      "commondir", "gitdir",
	"alternates", "http-alternates", "attributes", NULL,
};
/* Each may hold a list of commands to run. */
static const char *const unfinished[] = {"rebase-merge", "rebase-apply",
					 "sequencer", NULL};
static const char *const data_files[] = {
	"HEAD",	    "*_HEAD",	   "*_EDITMSG",	  "MERGE_*", "SQUASH_MSG",
	"BISECT_*", "AUTO_MERGE",  "description", "index",   "sharedindex.*",
	"shallow",  "packed-refs", NULL,
};
static const char *const info_files[] = {"exclude", "refs", "sparse-checkout",
					 NULL};
static const char *const litter[] = {"*.lock", "*.sample", "gc.pid", "gc.log",
				     NULL};

static const struct {
	const char *name;
	enum zone zone;
} git_folders[] = {
	{"info", ZONE_INFO},	    {"lfs", ZONE_DATA},
	{"logs", ZONE_DATA},	    {"modules", ZONE_NESTED},
	{"objects", ZONE_OBJECTS},  {"refs", ZONE_DATA},
	{"reftable", ZONE_DATA},    {"rr-cache", ZONE_DATA},
	{"worktrees", ZONE_NESTED},
};

static bool is_among(const char *const *patterns, const char *name, int flags)
{
	while (*patterns != NULL && fnmatch(*patterns, name, flags) != 0)
		patterns++;
	return *patterns != NULL;
}

/* ZONE_GIT for one that git does not have. */
static enum zone git_folder(const char *name)
{
	for (size_t i = 0; i < ARRAY_LEN(git_folders); i++)
		if (strcmp(name, git_folders[i].name) == 0)
			return git_folders[i].zone;
	return ZONE_GIT;
}

static bool is_dot_git(const char *name)
{
	return strcasecmp(name, ".git") == 0;
}

static const char *judge_in_git(enum zone zone, const char *name,
				enum archive_item kind)
{
	if (zone != ZONE_DATA && is_among(settings, name, FNM_CASEFOLD))
		return HELD_GIT;
	if (kind == ITEM_REMOVED)
		return zone == ZONE_GIT && (strcmp(name, "HEAD") == 0 ||
					    strcmp(name, "refs") == 0)
			       ? HELD_REPOSITORY
			       : NULL;
	if (kind == ITEM_SYMLINK || is_dot_git(name))
		return HELD_GIT_OTHER;

	bool passes = true;
	if (zone == ZONE_GIT)
		passes = kind == ITEM_FOLDER ? git_folder(name) != ZONE_GIT
					     : is_among(data_files, name, 0);
	else if (zone == ZONE_INFO)
		passes = kind == ITEM_FILE && is_among(info_files, name, 0);
	else if (zone == ZONE_NESTED)
		passes = !is_among(unfinished, name, FNM_CASEFOLD);
	return passes ? NULL : HELD_GIT_OTHER;
}

/* What takes the place of a folder on the way would change it too. */
static bool touches(const struct strings *paths, const char *path,
		    enum archive_item kind)
{
	bool replaces = kind == ITEM_FILE || kind == ITEM_SYMLINK;

	for (size_t i = 0; i < paths->n; i++)
		if (relative_within(path, paths->items[i]) ||
		    (replaces && relative_within(paths->items[i], path)))
			return true;
	return false;
}

const char *filter_judge(const struct filter *f, enum zone zone,
			 const char *path, enum archive_item kind)
{
	const char *slash = strrchr(path, '/');
	const char *name = slash != NULL ? slash + 1 : path;
	const char *why = NULL;

	if (touches(&f->survey->guarded, path, kind))
		return HELD_GIT;
	if (zone != ZONE_WORK)
		why = judge_in_git(zone, name, kind);
	else if (is_dot_git(name) && kind != ITEM_FOLDER)
		why = HELD_REPOSITORY;
	if (why == NULL &&
	    (touches(&f->masked, path, kind) ||
	     glob_match(&f->survey->terms->globs, path) == GLOB_YES))
		why = HELD_HIDDEN;
	return why;
}

bool filter_is_litter(enum zone zone, const char *name)
{
	return zone != ZONE_WORK && is_among(litter, name, 0);
}

static bool has(int folder, const char *name)
{
	struct stat st;

	return folder >= 0 &&
	       fstatat(folder, name, &st, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool looks_like_head(int fd)
{
	char start[OBJECT_ID_LEN + 1] = "";

	return pread(fd, start, OBJECT_ID_LEN, 0) > 0 &&
	       (strncmp(start, "ref:", strlen("ref:")) == 0 ||
		strspn(start, "0123456789abcdefABCDEF") == OBJECT_ID_LEN);
}

/* One that cannot be read may be a link, which git takes too. */
static bool has_head(int folder)
{
	AUTO(closep)
	int fd = openat(folder, "HEAD",
			O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	return fd < 0 || looks_like_head(fd);
}

enum zone filter_zone(enum zone zone, const char *name, int host)
{
	if (zone == ZONE_GIT)
		return git_folder(name);
	if (zone != ZONE_WORK)
		return zone;
	if (is_dot_git(name))
		return ZONE_GIT;
	if (!has(host, "HEAD"))
		return ZONE_WORK;
	if (has(host, "objects") && has(host, "refs"))
		return ZONE_GIT;
	return has_head(host) ? ZONE_NESTED : ZONE_WORK;
}

bool filter_is_repository(enum zone zone, int host)
{
	return (zone == ZONE_GIT || zone == ZONE_NESTED) && has(host, "HEAD") &&
	       (has(host, "config") || has(host, "commondir"));
}

bool filter_is_head(const struct entry *n, int content)
{
	return strcasecmp(n->name, "HEAD") == 0 &&
	       (n->kind == ITEM_SYMLINK ||
		(n->kind == ITEM_FILE && looks_like_head(content)));
}

/*
 * Where the link leads, by its text; or NULL. A ".." is taken only at its
 * start, where it leaves a real folder. Later on it could follow another link.
 */
static char *destination(const char *path, const char *target)
{
	AUTO(freep) char *parts = xstrdup(target);
	AUTO(freep) char *at = xasprintf("/%s", path);
	bool descending = false;

	if (target[0] == '/')
		return NULL;
	*strrchr(at, '/') = '\0';
	for (char *rest = parts; rest != NULL;) {
		const char *name = strsep(&rest, "/");

		if (strcmp(name, "..") == 0) {
			if (descending || at[0] == '\0')
				return NULL;
			*strrchr(at, '/') = '\0';
		} else if (is_dot_git(name)) {
			return NULL;
		} else if (name[0] != '\0' && strcmp(name, ".") != 0) {
			AUTO(freep) char *above = at;

			at = xasprintf("%s/%s", above, name);
			descending = true;
		}
	}
	return xstrdup(at[0] != '\0' ? at + 1 : ".");
}

bool filter_link_stays(const struct filter *f, int root, const char *path,
		       const char *target)
{
	AUTO(freep) char *goal = destination(path, target);

	if (goal == NULL ||
	    filter_judge(f, ZONE_WORK, goal, ITEM_FOLDER) == HELD_HIDDEN)
		return false;

	/* One of the host's own links may lead on. */
	AUTO(closep) int fd = path_open(root, goal, RESOLVE_BENEATH);
	return fd >= 0 || errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
}
