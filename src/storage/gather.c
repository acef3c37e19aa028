#include "storage/gather.h"

#include <errno.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/mem.h"
#include "image/shelf.h"
#include "sandbox/folder.h"

#define DEPTH_MAX 400 /* each level keeps a descriptor */
#define PATH_LEN_MAX 3800

/* What is in the stage, what is made again, and what means nothing later. */
static const char *const left_out[] = {
	"server.db*",
	"store.db*",
	"snapshots",
	"backup.*",
	"moved-*",
	"live",
	"latest",
	"booted",
	"builds",
	"kernel",
	"kvm",
	"node.lease*",
	"workspaces",
	"local-tls.pem",
	"e2b-roots.pem",
	"server.lock",
	"server.url",
	"vault/lock",
	"volumes/*/incoming",
	(SHELF "/" SHELF_STAGING),
	(SHELF "/" SHELF_UNPACKED),
	(SHELF "/" SHELF_ROOTS "/*/" ROOT_BLOCK "*"),
	(SHELF "/" SHELF_ROOTS "/*/" ROOT_FOLDER_PREFIX "*"),
};

struct walk {
	struct gathering *g;
	struct bale *bale;
	bool (*wants)(const char *path, const struct stat *st);
};

static bool matches(const char *pattern, const char *path)
{
	return fnmatch(pattern, path, FNM_PATHNAME) == 0;
}

static bool wants_all(UNUSED const char *path, UNUSED const struct stat *st)
{
	return true;
}

static bool wants_state(const char *path, UNUSED const struct stat *st)
{
	for (size_t i = 0; i < ARRAY_LEN(left_out); i++)
		if (matches(left_out[i], path))
			return false;
	return true;
}

/* Of a running sandbox, what would be left of it if it ended now. */
static bool wants_remains(const char *path, const struct stat *st)
{
	return matches("ended/*", path) || S_ISLNK(st->st_mode) ||
	       matches("ended/*/" FOLDER_KEPT_PREFIX "*", path);
}

static bool is_spared(const struct gathering *g, const char *path,
		      const struct stat *st)
{
	if (!g->with_key && S_ISREG(st->st_mode) &&
	    matches(GATHER_OWN_KEY "*", path))
		return true;
	for (size_t i = 0; i < g->nspared; i++)
		if (g->spared[i].st_dev == st->st_dev &&
		    g->spared[i].st_ino == st->st_ino)
			return true;
	return false;
}

/* One sandbox's oddity must not cost everyone the backup. */
static int miss(const struct walk *w, const char *path, struct err *e)
{
	if (errno == ENOENT) /* it has been deleted meanwhile */
		return 0;
	if (errno != EACCES && errno != ELOOP && errno != ENAMETOOLONG &&
	    errno != EINVAL && errno != ENXIO && errno != EAGAIN)
		return err_sys(e, "read %.300s", path);
	w->g->missed++;
	log_say("left out %.300s: %s", path, strerror(errno));
	return 0;
}

static int add_below(const struct walk *w, int dir, const char *path,
		     unsigned depth, struct err *e);

/*
 * Hard links are known by their inode, which may be freed while we read, and
 * then given to another tenant's file.
 */
static void mind_border(const struct walk *w, const char *path)
{
	if (matches("volumes/*", path) || matches("kept/*", path) ||
	    matches("ended/*", path))
		bale_forget_links(w->bale);
}

static int add_opened(const struct walk *w, int dir, const char *name,
		      const char *path, unsigned depth, struct err *e)
{
	AUTO(closep)
	int fd = openat(dir, name,
			O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY |
				O_CLOEXEC);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return miss(w, path, e);
	/* Else it could be collected while half of it is read. */
	if (matches(SHELF "/" SHELF_ROOTS "/*", path) && flock(fd, LOCK_SH) < 0)
		return err_sys(e, "lock %s", path);

	int shed = bale_add(w->bale, path, &st, fd, NULL, e);
	if (shed < 0)
		return err_wrap(e, "%.300s", path);
	if (shed > 0) {
		w->g->missed++;
		log_say("left out the attributes of %.300s: there are too many",
			path);
	}
	if (!S_ISDIR(st.st_mode))
		return 0;
	mind_border(w, path);

	int result = add_below(w, fd, path, depth + 1, e);
	mind_border(w, path);
	return result;
}

static int add(const struct walk *w, int dir, const char *name,
	       const char *path, unsigned depth, struct err *e)
{
	AUTO(freep) char *target = NULL;
	struct stat st;

	errno = ENAMETOOLONG;
	if (depth > DEPTH_MAX || strlen(path) > PATH_LEN_MAX ||
	    fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return miss(w, path, e);
	if (S_ISSOCK(st.st_mode) || is_spared(w->g, path, &st) ||
	    !w->wants(path, &st))
		return 0;
	if (S_ISREG(st.st_mode) || S_ISDIR(st.st_mode))
		return add_opened(w, dir, name, path, depth, e);
	if (S_ISLNK(st.st_mode)) {
		target = xcalloc(1, PATH_MAX + 1);
		if (readlinkat(dir, name, target, PATH_MAX) < 0)
			return miss(w, path, e);
	}
	return bale_add(w->bale, path, &st, -1, target, e);
}

static int is_not_dots(const struct dirent *d)
{
	return strcmp(d->d_name, ".") != 0 && strcmp(d->d_name, "..") != 0;
}

/* In order, so that a template's name is taken before what it names. */
static int add_below(const struct walk *w, int dir, const char *path,
		     unsigned depth, struct err *e)
{
	AUTO(freep) struct dirent **all = NULL;
	int count = scandirat(dir, ".", &all, is_not_dots, alphasort);
	int result = count < 0 ? miss(w, path, e) : 0;

	for (int i = 0; i < count; i++) {
		AUTO(freep)
		char *below =
			xasprintf("%s%s%s", path, path[0] != '\0' ? "/" : "",
				  all[i]->d_name);

		if (result == 0)
			result = add(w, dir, all[i]->d_name, below, depth, e);
		free(all[i]);
	}
	return result;
}

int gather(struct gathering *g, struct bale *b, struct err *e)
{
	static const struct {
		const char *folder, *as;
		bool (*wants)(const char *path, const struct stat *st);
	} parts[] = {
		{GATHER_STAGE, "", wants_all},
		{"live", "ended", wants_remains},
		{".", "", wants_state},
	};

	for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
		const struct walk w = {g, b, parts[i].wants};
		AUTO(closep)
		int dir = openat(g->home->fd, parts[i].folder, DIR_OPEN);

		if (dir < 0 && errno != ENOENT)
			return err_sys(e, "open %s", parts[i].folder);
		if (dir >= 0 && add_below(&w, dir, parts[i].as, 0, e) < 0)
			return -1;
	}
	return 0;
}
