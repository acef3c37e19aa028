/*
 * Works in the sandbox's root as any program would, so an overlay makes its own
 * notes. What is to be passed over is read with no folder to put it in.
 */
#include <errno.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/reader.h"
#include "guest/services/archive.h"

#define NOWHERE (-1)
#define HEAD_LEN 5
#define READ_LEN (256 * KIB)

struct restorer {
	int in, root;
	struct archive_trust trust;
	struct buf unread;
	size_t taken;
	uint8_t kind; /* of the current item */
	struct reader body;
	struct err *e;
};

struct node {
	int dir; /* or NOWHERE */
	const char *name, *path;
	unsigned depth;
};

static int damaged(struct restorer *r)
{
	return err_set(r->e, ERR_INVALID, "the archive of files is damaged");
}

/* The next len bytes become the body, until the next call. */
static int take(struct restorer *r, size_t len)
{
	buf_consume(&r->unread, TAKE_LEAVING(r->taken, 0));
	while (buf_len(&r->unread) < len) {
		ssize_t n = read(r->in, buf_reserve(&r->unread, READ_LEN),
				 READ_LEN);

		if (n < 0)
			return err_sys(r->e, "read the archive of files");
		if (n == 0)
			return err_set(r->e, ERR_INVALID,
				       "the archive of files ends early");
		buf_commit(&r->unread, (size_t)n);
	}
	r->taken = len;
	r->body = rd_new(slice_head(buf_slice(&r->unread), len));
	return 0;
}

static int next_item(struct restorer *r)
{
	if (take(r, HEAD_LEN) < 0)
		return -1;
	r->kind = rd_u8(&r->body);

	uint32_t len = rd_be32(&r->body);
	return len > ARCHIVE_BODY_MAX ? damaged(r) : take(r, len);
}

/* For the caller to free(). NULL, and a bad body, if it is no C string. */
static char *text_of(struct restorer *r, struct slice s)
{
	r->body.bad |= s.len == 0 || slice_has(s, '\0');
	return r->body.bad ? NULL : slice_dup(s);
}

/* With one id mapped we have no capabilities. Its mode is set at its end. */
static int open_folder(int dir, const char *name)
{
	struct stat st;

	if (geteuid() != 0 &&
	    fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
	    S_ISDIR(st.st_mode) && (st.st_mode & S_IRWXU) != S_IRWXU &&
	    fchmodat(dir, name, (st.st_mode & ACCESSPERMS) | S_IRWXU, 0) < 0)
		return -1;
	return openat(dir, name, DIR_OPEN);
}

static int remove_node(struct restorer *r, const struct node *n);

/* NOLINTNEXTLINE(misc-no-recursion): at most ARCHIVE_DEPTH_MAX deep */
static int empty_folder(struct restorer *r, const struct node *n, int fd)
{
	AUTO(closedirp) DIR *list = dir_list(fd, ".");

	if (list == NULL)
		return err_sys(r->e, "list %s/", n->path);
	if (n->depth >= ARCHIVE_DEPTH_MAX)
		return err_set(r->e, ERR_LIMIT, "folders nest too deep: %s",
			       n->path);
	for (const char *name; (name = dir_next(list)) != NULL;) {
		AUTO(freep) char *path = xasprintf("%s/%s", n->path, name);
		struct node child = {fd, name, path, n->depth + 1};

		if (!archive_passes_over(&r->trust, fd, name, path) &&
		    remove_node(r, &child) < 0)
			return -1;
	}
	return 0;
}

/* A folder stays if it leads to something that is passed over. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static int remove_node(struct restorer *r, const struct node *n)
{
	if (n->dir == NOWHERE || unlinkat(n->dir, n->name, 0) == 0 ||
	    errno == ENOENT)
		return 0;
	if (errno != EISDIR)
		return err_sys(r->e, "remove %s", n->path);

	AUTO(closep) int fd = open_folder(n->dir, n->name);
	if (fd < 0)
		return err_sys(r->e, "open %s/", n->path);
	if (empty_folder(r, n, fd) < 0)
		return -1;
	if (unlinkat(n->dir, n->name, AT_REMOVEDIR) < 0 && errno != ENOTEMPTY)
		return err_sys(r->e, "remove %s/", n->path);
	return 0;
}

/* Those of the system may need more than the sandbox's root has. */
static int set_attribute(struct restorer *r, const struct node *n, int fd)
{
	AUTO(freep) char *name = text_of(r, rd_str8(&r->body));
	struct slice value = rd_rest(&r->body);

	if (name == NULL)
		return damaged(r);
	if (fd != NOWHERE && fsetxattr(fd, name, value.ptr, value.len, 0) < 0 &&
	    errno != ENOTSUP && errno != EPERM && errno != EINVAL)
		return err_sys(r->e, "set an attribute of %s", n->path);
	return 0;
}

/* Set-id bits are refused where a folder of the host's is writable. */
static int set_mode(const struct node *n, mode_t mode)
{
	if (fchmodat(n->dir, n->name, mode, 0) == 0)
		return 0;
	return fchmodat(n->dir, n->name, mode & ~(mode_t)(S_ISUID | S_ISGID),
			0);
}

static int set_status(struct restorer *r, const struct node *n)
{
	mode_t mode = rd_be32(&r->body) & ALLPERMS;
	uid_t uid = rd_be32(&r->body);
	gid_t gid = rd_be32(&r->body);
	struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}};
	struct stat st;

	times[1].tv_sec = (time_t)rd_be64(&r->body);
	times[1].tv_nsec = rd_be32(&r->body);
	if (r->kind != ITEM_END || !rd_done(&r->body))
		return damaged(r);
	if (n->dir == NOWHERE)
		return 0;
	if (fstatat(n->dir, n->name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return err_sys(r->e, "look at %s", n->path);
	/* An id that this sandbox lacks leaves the file ours. */
	if ((st.st_uid != uid || st.st_gid != gid) &&
	    fchownat(n->dir, n->name, uid, gid, AT_SYMLINK_NOFOLLOW) < 0) {
		if (errno != EINVAL && errno != EPERM)
			return err_sys(r->e, "set the owner of %s", n->path);
		mode &= ~(mode_t)(S_ISUID | S_ISGID);
	}
	if (utimensat(n->dir, n->name, times, AT_SYMLINK_NOFOLLOW) < 0 ||
	    (!S_ISLNK(st.st_mode) && (st.st_mode & ALLPERMS) != mode &&
	     set_mode(n, mode) < 0))
		return err_sys(r->e, "set the time and mode of %s", n->path);
	return 0;
}

/* From the current item to the node's END. */
static int finish(struct restorer *r, const struct node *n, int fd)
{
	while (r->kind == ITEM_ATTRIBUTE)
		if (set_attribute(r, n, fd) < 0 || next_item(r) < 0)
			return -1;
	return set_status(r, n);
}

static int write_data(struct restorer *r, const struct node *n, int fd,
		      uint64_t size)
{
	uint64_t at = rd_be64(&r->body);
	struct slice data = rd_rest(&r->body);

	if (r->body.bad || at > size || data.len > size - at)
		return damaged(r);
	if (fd == NOWHERE)
		return 0;
	if (lseek(fd, (off_t)at, SEEK_SET) < 0)
		return err_sys(r->e, "write %s", n->path);
	return fd_write_all(fd, data, r->e) < 0 ? err_wrap(r->e, "%s", n->path)
						: 0;
}

static int restore_file(struct restorer *r, const struct node *n)
{
	uint64_t size = rd_be64(&r->body);
	AUTO(closep) int fd = NOWHERE;

	if (!rd_done(&r->body) || size > INT64_MAX)
		return damaged(r);
	if (n->dir != NOWHERE) {
		fd = openat(n->dir, n->name,
			    O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
		if (fd < 0 || ftruncate(fd, (off_t)size) < 0)
			return err_sys(r->e, "make %s", n->path);
	}
	while (next_item(r) == 0) {
		if (r->kind != ITEM_DATA)
			return finish(r, n, fd);
		if (write_data(r, n, fd, size) < 0)
			break;
	}
	return -1;
}

static int restore_symlink(struct restorer *r, const struct node *n)
{
	AUTO(freep) char *target = text_of(r, rd_rest(&r->body));

	if (target == NULL)
		return damaged(r);
	if (n->dir != NOWHERE && symlinkat(target, n->dir, n->name) < 0)
		return err_sys(r->e, "make %s", n->path);
	return next_item(r) < 0 ? -1 : set_status(r, n);
}

static int restore_fifo(struct restorer *r, const struct node *n)
{
	if (n->dir != NOWHERE && mkfifoat(n->dir, n->name, 0600) < 0)
		return err_sys(r->e, "make %s", n->path);
	return next_item(r) < 0 ? -1 : set_status(r, n);
}

/* Opens the folder that a path ends in, and leaves its last part in *path. */
static int open_parent(int root, char **path)
{
	int dir = openat(root, ".", O_PATH | DIR_OPEN);

	while (dir >= 0 && strchr(*path, '/') != NULL) {
		AUTO(closep) int above = dir;
		const char *part = strsep(path, "/");

		errno = EINVAL;
		dir = strcmp(part, "..") == 0
			      ? -1
			      : openat(above, part, O_PATH | DIR_OPEN);
	}
	return dir;
}

static int restore_link(struct restorer *r, const struct node *n)
{
	AUTO(freep) char *path = text_of(r, rd_rest(&r->body));
	char *name = path;

	if (path == NULL)
		return damaged(r);
	if (n->dir == NOWHERE)
		return 0;

	AUTO(closep) int dir = open_parent(r->root, &name);
	if (dir < 0 || linkat(dir, name, n->dir, n->name, 0) < 0)
		return err_sys(r->e, "link %s", n->path);
	return 0;
}

static int restore_node(struct restorer *r, const struct node *folder, int dir);

static int make_folder(struct restorer *r, const struct node *n)
{
	int fd = open_folder(n->dir, n->name);

	if (fd >= 0)
		return fd;
	if (remove_node(r, n) < 0)
		return -1;
	if (mkdirat(n->dir, n->name, 0700) < 0 ||
	    (fd = open_folder(n->dir, n->name)) < 0)
		return err_sys(r->e, "make %s/", n->path);
	return fd;
}

/* NOLINTNEXTLINE(misc-no-recursion): at most ARCHIVE_DEPTH_MAX deep */
static int restore_folder(struct restorer *r, const struct node *n)
{
	bool alone = rd_u8(&r->body) != 0;
	AUTO(closep) int fd = NOWHERE;

	if (!rd_done(&r->body) || n->depth >= ARCHIVE_DEPTH_MAX)
		return damaged(r);
	if (n->dir != NOWHERE && ((fd = make_folder(r, n)) < 0 ||
				  (alone && empty_folder(r, n, fd) < 0)))
		return -1;
	while (next_item(r) == 0) {
		if (r->kind == ITEM_ATTRIBUTE || r->kind == ITEM_END)
			return finish(r, n, fd);
		if (restore_node(r, n, fd) < 0)
			break;
	}
	return -1;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int restore_node(struct restorer *r, const struct node *folder, int dir)
{
	AUTO(freep) char *name = text_of(r, rd_str8(&r->body));

	if (name == NULL || strchr(name, '/') != NULL ||
	    strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
		return damaged(r);

	AUTO(freep) char *path = xasprintf("%s/%s", folder->path, name);
	struct node n = {dir, name, path, folder->depth + 1};

	if (dir != NOWHERE && archive_passes_over(&r->trust, dir, name, path))
		n.dir = NOWHERE;
	if (r->kind == ITEM_FOLDER)
		return restore_folder(r, &n);
	if (remove_node(r, &n) < 0)
		return -1;
	switch (r->kind) {
	case ITEM_FILE:
		return restore_file(r, &n);
	case ITEM_SYMLINK:
		return restore_symlink(r, &n);
	case ITEM_FIFO:
		return restore_fifo(r, &n);
	case ITEM_LINK:
		return restore_link(r, &n);
	case ITEM_REMOVED:
		return 0;
	default:
		return damaged(r);
	}
}

static int check_version(struct restorer *r)
{
	if (take(r, strlen(ARCHIVE_MAGIC) + sizeof(uint32_t)) < 0)
		return -1;
	if (!slice_eq(rd_take(&r->body, strlen(ARCHIVE_MAGIC)),
		      S(ARCHIVE_MAGIC)))
		return damaged(r);

	uint32_t version = rd_be32(&r->body);
	if (version != ARCHIVE_VERSION)
		return err_set(
			r->e, ERR_INVALID,
			"the archive of files has version %u, and this airlock reads %u",
			version, ARCHIVE_VERSION);
	return 0;
}

static void restorer_fini(struct restorer *r)
{
	buf_fini(&r->unread);
}

static int restore(int in, int root, bool plain, struct err *e)
{
	AUTO(restorer_fini)
	struct restorer r = {.in = in,
			     .root = root,
			     .trust.none = plain,
			     .unread = buf_new(ARCHIVE_BODY_MAX + READ_LEN),
			     .e = e};

	archive_learn_trust(&r.trust, root);
	if (check_version(&r) < 0 || next_item(&r) < 0)
		return -1;
	if (r.kind != ITEM_FOLDER || !slice_eq(rd_str8(&r.body), S(".")))
		return damaged(&r);
	return restore_folder(&r, &(struct node){root, ".", ""});
}

int archive_restore(int in, int root, struct err *e)
{
	return restore(in, root, false, e);
}

int archive_restore_folder(int in, int folder, struct err *e)
{
	return restore(in, folder, true, e);
}
