#include "guest/services/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "guest/services/call.h"
#include "guest/services/move.h"
#include "guest/services/path.h"

#define INTEREST                                                               \
	(IN_CREATE | IN_MODIFY | IN_DELETE | IN_MOVE | IN_ATTRIB |             \
	 IN_DELETE_SELF | IN_MOVE_SELF | IN_EXCL_UNLINK)

struct watched {
	int wd;
	bool is_root;
	char *path;
	char *only; /* if set, the one name in the folder that is of interest */
};

int tree_open(struct tree *t, struct err *e)
{
	t->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	return t->fd < 0 ? err_sys(e, "start watching") : 0;
}

static void forget(struct tree *t, struct watched *w)
{
	size_t after = (size_t)(t->watched + --t->count - w);

	free(w->path);
	free(w->only);
	memmove(w, w + 1, after * sizeof(*w));
}

void tree_close(struct tree *t)
{
	while (t->count > 0)
		forget(t, &t->watched[t->count - 1]);
	free(TAKE(t->watched));
	closep(&t->fd);
}

static int by_wd(const void *wd, const void *w)
{
	return *(const int *)wd - ((const struct watched *)w)->wd;
}

static struct watched *find(const struct tree *t, int wd)
{
	if (t->count == 0)
		return NULL;
	return bsearch(&wd, t->watched, t->count, sizeof(*t->watched), by_wd);
}

static struct watched *watch(struct tree *t, const char *path, uint32_t flags)
{
	int wd = inotify_add_watch(t->fd, path, INTEREST | IN_ONLYDIR | flags);
	struct watched *w = find(t, wd);

	if (wd < 0 || w != NULL)
		return w;
	if (t->count == t->room) {
		t->room = MAX(2 * t->room, 16);
		t->watched = xreallocarray(t->watched, t->room, sizeof(*w));
	}
	w = &t->watched[t->count++];
	*w = (struct watched){.wd = wd, .path = xstrdup(path)};
	return w;
}

/*
 * Watches every folder from path down. What is in a new folder may have come
 * before its watch, and so is announced.
 */
static int watch_beneath(struct tree *t, char *path, bool is_new, struct err *e)
{
	int options = FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT;
	AUTO(fts_closep)
	FTS *walk = fts_open((char *[]){path, NULL},
			     is_new ? options : options | FTS_COMFOLLOW, NULL);

	for (FTSENT *f; walk != NULL && (f = fts_read(walk)) != NULL;) {
		if (f->fts_pathlen >= PATH_MAX) {
			fts_set(walk, f, FTS_SKIP);
			continue;
		}
		if (is_new && f->fts_level > 0 && f->fts_info != FTS_DP &&
		    f->fts_info != FTS_DNR)
			t->on_change(t, CHANGE_CREATED, f->fts_path);
		if (f->fts_info != FTS_D)
			continue;
		if (t->skips != NULL && t->skips(t, f->fts_path))
			fts_set(walk, f, FTS_SKIP);
		else if (watch(t, f->fts_path, IN_DONT_FOLLOW) == NULL &&
			 errno == ENOSPC)
			return err_set(e, ERR_LIMIT,
				       "%s has too many folders to watch",
				       path);
	}
	return 0;
}

int tree_add(struct tree *t, char *path, struct err *e)
{
	char folder[PATH_MAX];
	struct stat st;

	if (stat(path, &st) < 0)
		return err_sys(e, "%s", path);
	/* A file is watched by its name, which outlives its being replaced. */
	path_parent(path, folder);
	struct watched *w = watch(t, S_ISDIR(st.st_mode) ? path : folder, 0);
	if (w == NULL)
		return err_sys(e, "watch %s", path);
	w->is_root = true;
	if (S_ISDIR(st.st_mode))
		return t->recursive ? watch_beneath(t, path, false, e) : 0;
	free(w->only);
	w->only = xstrdup(path_beneath(folder, path));
	return 0;
}

static void unwatch_beneath(struct tree *t, const char *path)
{
	for (size_t i = t->count; i-- > 0;) {
		struct watched *w = &t->watched[i];

		if (path_beneath(path, w->path) != NULL) {
			inotify_rm_watch(t->fd, w->wd);
			forget(t, w);
		}
	}
}

static enum change_kind kind_of(const struct tree *t,
				const struct inotify_event *ev)
{
	if (ev->mask & IN_MOVED_TO && ev->cookie == t->staged_cookie)
		return CHANGE_MODIFIED;
	if (ev->mask & IN_MOVED_TO && t->arrivals_are_new)
		return CHANGE_CREATED;
	if (ev->mask & (IN_MOVE | IN_MOVE_SELF))
		return CHANGE_RENAMED;
	if (ev->mask & (IN_DELETE | IN_DELETE_SELF | IN_UNMOUNT))
		return CHANGE_REMOVED;
	if (ev->mask & IN_CREATE)
		return CHANGE_CREATED;
	return ev->mask & IN_ATTRIB ? CHANGE_CHMOD : CHANGE_MODIFIED;
}

static void follow_folder(struct tree *t, uint32_t mask, char *path)
{
	struct err e;

	if (mask & IN_MOVED_FROM)
		unwatch_beneath(t, path);
	else if (mask & (IN_CREATE | IN_MOVED_TO) &&
		 watch_beneath(t, path, true, &e) < 0)
		t->on_change(t, CHANGE_UNKNOWN, path);
}

static void on_named(struct tree *t, const struct watched *w,
		     const struct inotify_event *ev)
{
	char path[PATH_MAX];
	struct err e;

	if (slice_starts(slice_str(ev->name), S(STAGED_PREFIX))) {
		t->staged_cookie = ev->cookie;
		return;
	}
	if (w->only != NULL && strcmp(ev->name, w->only) != 0)
		return;
	if (path_child(w->path, ev->name, path, &e) < 0) {
		t->on_change(t, CHANGE_UNKNOWN, w->path);
		return;
	}
	/* The kernel calls a file that has no name yet "#INODE". */
	if (ev->name[0] == '#' && ev->mask & IN_ATTRIB &&
	    faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
		return;
	t->on_change(t, kind_of(t, ev), path);
	if (t->recursive && ev->mask & IN_ISDIR)
		follow_folder(t, ev->mask, path);
}

static void on_overflow(struct tree *t)
{
	struct err e;

	for (size_t i = 0; i < t->count; i++) {
		if (!t->watched[i].is_root)
			continue;
		t->on_change(t, CHANGE_UNKNOWN, t->watched[i].path);
		/* Among the lost events there may have been new folders. */
		if (t->recursive && t->watched[i].only == NULL &&
		    watch_beneath(t, t->watched[i].path, false, &e) < 0)
			return;
	}
}

static void on_event(struct tree *t, const struct inotify_event *ev)
{
	struct watched *w = find(t, ev->wd);

	if (ev->mask & IN_Q_OVERFLOW)
		on_overflow(t);
	else if (w == NULL)
		return;
	else if (ev->mask & IN_IGNORED)
		forget(t, w);
	else if (ev->len > 0)
		on_named(t, w, ev);
	else if (w->is_root && w->only == NULL) /* others' parents tell */
		t->on_change(t, kind_of(t, ev), w->path);
}

void tree_read(struct tree *t)
{
	_Alignas(struct inotify_event) char room[16 * KIB];
	int queued = 0;

	/* No further than that, or a busy writer would keep us here. */
	ioctl(t->fd, FIONREAD, &queued);
	for (ssize_t n; queued > 0; queued -= (int)n) {
		if ((n = read(t->fd, room, sizeof(room))) <= 0)
			return;
		for (const char *at = room; at < room + n;) {
			const struct inotify_event *ev = (const void *)at;

			on_event(t, ev);
			at += sizeof(*ev) + ev->len;
		}
	}
}
