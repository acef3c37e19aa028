#include "workspace/mask.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "runtime/path.h"
#include "runtime/view.h"

/* A folder of the host's, and the same in the mask. */
struct pair {
	int host, mask;
};

static void pair_close(struct pair *p)
{
	closep(&p->host);
	closep(&p->mask);
}

/* The calls below return -1 and errno. */

static int imitate(int fd, const struct stat *st)
{
	if (geteuid() == 0 && fchown(fd, st->st_uid, st->st_gid) < 0 &&
	    errno != EINVAL)
		return -1;
	if (fchmod(fd, st->st_mode & ACCESSPERMS) < 0)
		return -1;
	return futimens(fd, (struct timespec[]){st->st_atim, st->st_mtim});
}

/* Opens the folder that *path ends in, and leaves its last part there. */
static int descend(struct pair top, char **path, struct pair *out)
{
	for (const char *name = ".";; name = strsep(path, "/")) {
		AUTO(pair_close) struct pair above = *out;
		struct pair from = above.host >= 0 ? above : top;

		*out = (struct pair){openat(from.host, name, O_PATH | DIR_OPEN),
				     -1};
		if (out->host < 0 ||
		    (mkdirat(from.mask, name, 0700) < 0 && errno != EEXIST) ||
		    (out->mask = openat(from.mask, name, DIR_OPEN)) < 0)
			return -1;
		if (strchr(*path, '/') == NULL)
			return 0;
	}
}

static int put_stand_in(struct pair in, const char *name, struct slice content)
{
	struct err e;
	struct stat st;

	if (fstatat(in.host, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return -1;
	if (!S_ISREG(st.st_mode))
		return mknodat(in.mask, name, S_IFCHR, 0);

	AUTO(closep)
	int fd = openat(in.mask, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
			0600);
	if (fd >= 0 && fd_write_all(fd, content, &e) < 0) {
		errno = e.sys;
		return -1;
	}
	return fd < 0 ? -1 : imitate(fd, &st);
}

/* With no content, a whiteout. */
static int put(struct pair top, const char *relative,
	       const struct slice *content)
{
	AUTO(pair_close) struct pair in = {-1, -1};
	AUTO(freep) char *parts = xstrdup(relative);
	char *name = parts;

	if (descend(top, &name, &in) < 0)
		return errno == ENOENT || errno == ENOTDIR ? 0 : -1;
	if (content != NULL)
		return put_stand_in(in, name, *content) < 0 &&
				       errno != EEXIST && errno != ENOENT
			       ? -1
			       : 0;
	/* It may be a folder that was made for another path. */
	return dir_remove(in.mask, name) < 0
		       ? -1
		       : mknodat(in.mask, name, S_IFCHR, 0);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the host's paths */
static int imitate_folders(struct pair above, const char *name)
{
	AUTO(closedirp) DIR *list = dir_list(above.mask, name);
	struct stat st;

	if (list == NULL)
		return errno == ENOTDIR ? 0 : -1;

	AUTO(closep) int host = openat(above.host, name, O_PATH | DIR_OPEN);
	if (host < 0 || fstat(host, &st) < 0)
		return -1;
	for (const char *inner; (inner = dir_next(list)) != NULL;)
		if (imitate_folders((struct pair){host, dirfd(list)}, inner) <
		    0)
			return -1;
	return imitate(dirfd(list), &st);
}

static int mask_one(struct pair top, const struct workspace_terms *t,
		    const char *path, const struct slice *content,
		    struct err *e)
{
	const char *below = path_below(path, t->path);

	if (below != NULL && below[0] == '\0')
		return err_set(e, ERR_INVALID, "all of it would be hidden");
	if (below != NULL && put(top, below, content) < 0)
		return err_sys(e, "hide %s", path);
	return 0;
}

int mask_make(int record, int workspace, const struct workspace_terms *t,
	      struct err *e)
{
	AUTO(closep) int mask = home_subfolder(record, VIEW_MASK, e);
	const struct pair top = {workspace, mask};

	if (mask < 0)
		return -1;
	for (size_t i = 0; i < t->masks.n; i++)
		if (mask_one(top, t, t->masks.items[i], NULL, e) < 0)
			return -1;
	for (const struct workspace_stand_in *s = t->stand_ins; s != NULL;
	     s = s->next)
		if (mask_one(top, t, s->path, &s->content, e) < 0)
			return -1;
	return imitate_folders(top, ".") < 0 ? err_sys(e, "make its mask") : 0;
}
