#include "workspace/filter.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <strings.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "workspace/glob.h"

#define OBJECT_ID_LEN 40
#define LINKS_MAX 40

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
	{"info", ZONE_INFO},	    {"lfs", ZONE_OBJECTS},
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

/* The user's own core.hooksPath holds in repositories that are yet to be made.
 */
static bool touches_anywhere(const struct strings *paths, const char *path,
			     enum archive_item kind)
{
	while (!touches(paths, path, kind)) {
		path = strchr(path, '/');
		if (path == NULL)
			return false;
		path++;
	}
	return true;
}

const char *filter_judge(const struct filter *f, enum zone zone,
			 const char *path, enum archive_item kind)
{
	const char *slash = strrchr(path, '/');
	const char *name = slash != NULL ? slash + 1 : path;
	const char *why = NULL;

	if (touches(&f->survey->guarded, path, kind) ||
	    touches_anywhere(&f->survey->hooks, path, kind))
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

bool filter_is_litter(const char *name)
{
	return is_among(litter, name, 0);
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
bool filter_has_head(int host)
{
	if (!has(host, "HEAD"))
		return false;

	AUTO(closep)
	int fd = openat(host, "HEAD",
			O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	return fd < 0 || looks_like_head(fd);
}

bool filter_has_settings(int host)
{
	const char *const *name = settings;

	while (*name != NULL && !has(host, *name))
		name++;
	return *name != NULL;
}

enum zone filter_zone(enum zone zone, const char *name, int host)
{
	if (zone == ZONE_GIT)
		return git_folder(name);
	if (zone != ZONE_WORK && zone != ZONE_NESTED)
		return zone;
	if (zone == ZONE_WORK && is_dot_git(name))
		return ZONE_GIT;
	if (!has(host, "HEAD"))
		return zone;

	/* A sandbox can spoil a HEAD, but cannot remove the settings. */
	bool has_head = filter_has_head(host);
	if (has(host, "objects") && has(host, "refs"))
		return has_head || has(host, "config") ? ZONE_GIT : ZONE_NESTED;
	return has_head ? ZONE_NESTED : zone;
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

/* A ".." at its start leaves a real folder. A later one could follow a link. */
static bool climbs_only_at_first(const char *target)
{
	bool descending = false;

	for (struct slice rest = slice_str(target); rest.len > 0;) {
		struct slice name = slice_cut(&rest, '/');

		if (!slice_eq(name, S("..")))
			descending |= name.len > 0 && !slice_eq(name, S("."));
		else if (descending)
			return false;
	}
	return true;
}

/*
 * Where a path leads through the host's links, as "./a/b". NULL if on its way
 * it leaves the workspace, or enters a repository's own folder.
 */
static char *destination(int root, const char *path)
{
	AUTO(freep) char *todo = xstrdup(path);
	AUTO(freep) char *done = xstrdup(".");
	unsigned links = 0;

	for (char *rest = todo; rest != NULL;) {
		const char *name = strsep(&rest, "/");
		char target[PATH_MAX] = "";

		if (name[0] == '\0' || strcmp(name, ".") == 0)
			continue;
		if (strcmp(name, "..") == 0) {
			char *slash = strrchr(done, '/');

			if (slash == NULL)
				return NULL;
			*slash = '\0';
			continue;
		}

		AUTO(freep) char *next = xasprintf("%s/%s", done, name);
		if (is_dot_git(name) || strlen(next) >= PATH_MAX)
			return NULL;
		if (readlinkat(root, next, target, sizeof(target) - 1) < 0) {
			free(done);
			done = TAKE(next);
			continue;
		}
		if (target[0] == '/' || ++links > LINKS_MAX)
			return NULL;
		rest = xasprintf("%s/%s", target, rest != NULL ? rest : "");
		free(todo);
		todo = rest;
	}
	return TAKE(done);
}

bool filter_link_stays(const struct filter *f, int root, const char *path,
		       const char *target)
{
	if (target[0] == '/' || !climbs_only_at_first(target))
		return false;

	const char *slash = strrchr(path, '/');
	AUTO(freep)
	char *way =
		xasprintf("%.*s/%s", slash != NULL ? (int)(slash - path) : 0,
			  path, target);
	AUTO(freep) char *goal = destination(root, way);

	return goal != NULL &&
	       (goal[1] == '\0' || filter_judge(f, ZONE_WORK, goal + 2,
						ITEM_FOLDER) != HELD_HIDDEN);
}
