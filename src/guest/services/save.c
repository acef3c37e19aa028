/*
 * Each node is read in `changes`. Its twin in the sandbox's root tells whether
 * something is mounted on it, and is where its mode can be changed: with one id
 * mapped we have no capabilities, and must open up what its owner has closed.
 */
#include <errno.h>
#include <search.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "guest/services/archive.h"

#define BATCH (256 * KIB)
#define OVERLAY_NOTES "user.overlay."
#define ACCESS_ACL "system.posix_acl_access"

struct saver {
	int out;
	bool overlaid;
	struct archive_trust trust;
	struct buf batch, body;
	void *linked; /* a tsearch() tree of the files with several names */
	struct arena arena;
	unsigned depth;
	unsigned closed; /* folders on the way here that cannot be searched */
	struct err *e;
};

struct node {
	int dir, twin_dir;
	const char *name, *path;
	struct stat st;
};

struct linked_file {
	ino_t inode;
	const char *path;
};

static int flush(struct saver *s)
{
	int result = fd_write_all(s->out, buf_slice(&s->batch), s->e);

	buf_clear(&s->batch);
	return result;
}

/* Writes out, and empties, the body that has been put together. */
static int emit(struct saver *s, enum archive_item kind)
{
	buf_u8(&s->batch, (uint8_t)kind);
	buf_str32(&s->batch, buf_slice(&s->body));
	REQUIRE(!s->body.bad && !s->batch.bad);
	buf_clear(&s->body);
	return buf_len(&s->batch) >= BATCH ? flush(s) : 0;
}

static int emit_named(struct saver *s, enum archive_item kind,
		      const struct node *n, struct slice rest)
{
	buf_str8(&s->body, slice_str(n->name));
	buf_put(&s->body, rest);
	return emit(s, kind);
}

static int emit_end(struct saver *s, const struct stat *st)
{
	buf_be32(&s->body, st->st_mode & ALLPERMS);
	buf_be32(&s->body, st->st_uid);
	buf_be32(&s->body, st->st_gid);
	buf_be64(&s->body, (uint64_t)st->st_mtim.tv_sec);
	buf_be32(&s->body, (uint32_t)st->st_mtim.tv_nsec);
	return emit(s, ITEM_END);
}

static int save_attribute(struct saver *s, const struct node *n, int fd,
			  const char *name)
{
	if (slice_starts(slice_str(name), S(OVERLAY_NOTES)) ||
	    strcmp(name, "security.selinux") == 0)
		return 0;
	buf_str8(&s->body, slice_str(name));

	ssize_t len =
		fgetxattr(fd, name, buf_reserve(&s->body, ARCHIVE_DATA_MAX),
			  ARCHIVE_DATA_MAX);
	if (len < 0)
		return err_sys(s->e, "read an attribute of %s", n->path);
	buf_commit(&s->body, (size_t)len);
	return emit(s, ITEM_ATTRIBUTE);
}

static int save_attributes(struct saver *s, const struct node *n, int fd)
{
	ssize_t len = flistxattr(fd, NULL, 0);

	if (len == 0 || (len < 0 && errno == ENOTSUP))
		return 0;

	AUTO(freep) char *names = xmalloc(XATTR_LIST_MAX);
	len = flistxattr(fd, names, XATTR_LIST_MAX);
	if (len < 0)
		return err_sys(s->e, "list the attributes of %s", n->path);
	/* An ACL comes last: it may take away the right to set the others. */
	for (int acls = 0; acls <= 1; acls++)
		for (char *at = names; at < names + len; at += strlen(at) + 1)
			if ((strcmp(at, ACCESS_ACL) == 0) == acls &&
			    save_attribute(s, n, fd, at) < 0)
				return -1;
	return 0;
}

static int save_range(struct saver *s, const struct node *n, int fd, off_t at,
		      off_t end)
{
	while (at < end) {
		size_t want = MIN((size_t)(end - at), ARCHIVE_DATA_MAX);

		buf_be64(&s->body, (uint64_t)at);
		ssize_t got = pread(fd, buf_reserve(&s->body, want), want, at);
		if (got < 0)
			return err_sys(s->e, "read %s", n->path);
		if (got == 0)
			return err_set(s->e, ERR_UNAVAILABLE,
				       "%s changed while it was read", n->path);
		buf_commit(&s->body, (size_t)got);
		if (emit(s, ITEM_DATA) < 0)
			return -1;
		at += got;
	}
	return 0;
}

static int save_data(struct saver *s, const struct node *n, int fd)
{
	for (off_t end = 0; end < n->st.st_size;) {
		off_t start = lseek(fd, end, SEEK_DATA);

		if (start < 0 && errno == ENXIO)
			break;
		if (start < 0 || (end = lseek(fd, start, SEEK_HOLE)) < 0)
			return err_sys(s->e, "read %s", n->path);
		if (save_range(s, n, fd, start, MIN(end, n->st.st_size)) < 0)
			return -1;
	}
	return 0;
}

static int by_inode(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(ino_t));
}

/* The path that this file already has in the archive, or NULL. */
static const char *earlier_path(struct saver *s, const struct node *n)
{
	struct linked_file key = {n->st.st_ino};
	struct linked_file **found = tfind(&key, &s->linked, by_inode);

	if (found != NULL)
		return (*found)->path;
	/* Else it could not be linked to, and its next name gets a copy. */
	if (s->closed == 0 && strlen(n->path) < PATH_MAX) {
		struct linked_file *file =
			arena_alloc(&s->arena, 1, sizeof(*file));

		key.path = arena_str(&s->arena, slice_str(n->path + 1));
		*file = key;
		REQUIRE(tsearch(file, &s->linked, by_inode) != NULL);
	}
	return NULL;
}

static int save_file(struct saver *s, const struct node *n)
{
	const char *earlier = n->st.st_nlink > 1 ? earlier_path(s, n) : NULL;

	if (earlier != NULL)
		return emit_named(s, ITEM_LINK, n, slice_str(earlier));

	AUTO(closep)
	int fd = openat(n->dir, n->name,
			O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0)
		return err_sys(s->e, "read %s", n->path);
	buf_str8(&s->body, slice_str(n->name));
	buf_be64(&s->body, (uint64_t)n->st.st_size);
	if (emit(s, ITEM_FILE) < 0 || save_data(s, n, fd) < 0 ||
	    save_attributes(s, n, fd) < 0)
		return -1;
	return emit_end(s, &n->st);
}

static int save_symlink(struct saver *s, const struct node *n)
{
	char target[PATH_MAX];
	ssize_t len = readlinkat(n->dir, n->name, target, sizeof(target));

	if (len < 0)
		return err_sys(s->e, "read the link %s", n->path);
	if (emit_named(s, ITEM_SYMLINK, n, slice_of(target, (size_t)len)) < 0)
		return -1;
	return emit_end(s, &n->st);
}

static int save_node(struct saver *s, const struct node *folder, int dir,
		     int twin_dir, const char *name);

static int by_bytes(const struct dirent **a, const struct dirent **b)
{
	return strcmp((*a)->d_name, (*b)->d_name);
}

static int is_child(const struct dirent *d)
{
	return strcmp(d->d_name, ".") != 0 && strcmp(d->d_name, "..") != 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): at most ARCHIVE_DEPTH_MAX deep */
static int save_children(struct saver *s, const struct node *n, int fd)
{
	AUTO(closep)
	int twin = openat(n->twin_dir, n->name, O_PATH | DIR_OPEN);
	AUTO(freep) struct dirent **names = NULL;
	int count =
		twin < 0 ? -1 : scandirat(fd, ".", &names, is_child, by_bytes);
	int result = count < 0 ? err_sys(s->e, "list %s/", n->path) : 0;
	bool closed = geteuid() != 0 && !(n->st.st_mode & S_IXUSR);

	s->depth++;
	s->closed += closed;
	for (int i = 0; i < count; i++) {
		if (result == 0)
			result = save_node(s, n, fd, twin, names[i]->d_name);
		free(names[i]);
	}
	s->closed -= closed;
	s->depth--;
	return result;
}

static bool hides_template(const struct saver *s, int folder)
{
	char opaque = 0;

	return !s->overlaid ||
	       (fgetxattr(folder, OVERLAY_NOTES "opaque", &opaque, 1) == 1 &&
		opaque == 'y');
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int save_folder(struct saver *s, const struct node *n)
{
	AUTO(closep) int fd = openat(n->dir, n->name, DIR_OPEN);

	if (fd < 0)
		return err_sys(s->e, "open %s/", n->path);
	if (s->depth == ARCHIVE_DEPTH_MAX)
		return err_set(s->e, ERR_LIMIT, "folders nest over %d deep: %s",
			       ARCHIVE_DEPTH_MAX, n->path);

	uint8_t alone = hides_template(s, fd);
	if (emit_named(s, ITEM_FOLDER, n, slice_of(&alone, 1)) < 0 ||
	    save_children(s, n, fd) < 0 || save_attributes(s, n, fd) < 0)
		return -1;
	return emit_end(s, &n->st);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int save_readable(struct saver *s, const struct node *n)
{
	mode_t mode = n->st.st_mode;
	mode_t needed = S_ISDIR(mode) ? S_IRUSR | S_IXUSR : S_IRUSR;
	bool opened = geteuid() != 0 && (mode & needed) != needed &&
		      fchmodat(n->twin_dir, n->name, mode | needed, 0) == 0;
	int result = S_ISDIR(mode) ? save_folder(s, n) : save_file(s, n);

	if (opened && fchmodat(n->twin_dir, n->name, mode, 0) < 0 &&
	    result == 0)
		return err_sys(s->e, "put back the mode of %s", n->path);
	return result;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int save_node(struct saver *s, const struct node *folder, int dir,
		     int twin_dir, const char *name)
{
	AUTO(freep) char *path = xasprintf("%s/%s", folder->path, name);
	struct node n = {dir, twin_dir, name, path};

	if (archive_passes_over(&s->trust, twin_dir, name, path))
		return 0;
	if (fstatat(dir, name, &n.st, AT_SYMLINK_NOFOLLOW) < 0)
		return err_sys(s->e, "look at %s", path);
	switch (n.st.st_mode & S_IFMT) {
	case S_IFDIR:
	case S_IFREG:
		return save_readable(s, &n);
	case S_IFLNK:
		return save_symlink(s, &n);
	case S_IFIFO:
		return emit_named(s, ITEM_FIFO, &n, S("")) < 0
			       ? -1
			       : emit_end(s, &n.st);
	default: /* an overlay's whiteout, or a socket that will be dead */
		return emit_named(s, ITEM_REMOVED, &n, S(""));
	}
}

static void keep(UNUSED void *file)
{
}

static void saver_fini(struct saver *s)
{
	tdestroy(s->linked, keep);
	arena_fini(&s->arena);
	buf_fini(&s->batch);
	buf_fini(&s->body);
}

static int save(int changes, int root, bool plain, int out, struct err *e)
{
	AUTO(saver_fini)
	struct saver s = {.out = out,
			  .overlaid = changes != root,
			  .trust.none = plain,
			  .batch = buf_new(BATCH + 2 * ARCHIVE_BODY_MAX),
			  .body = buf_new(ARCHIVE_BODY_MAX),
			  .e = e};
	struct node top = {changes, root, ".", ""};

	if (fstat(changes, &top.st) < 0)
		return err_sys(e, "look at /");
	archive_learn_trust(&s.trust, root);
	buf_str(&s.batch, ARCHIVE_MAGIC);
	buf_be32(&s.batch, ARCHIVE_VERSION);
	return save_folder(&s, &top) < 0 ? -1 : flush(&s);
}

int archive_save(int changes, int root, int out, struct err *e)
{
	return save(changes, root, false, out, e);
}

int archive_save_folder(int folder, int out, struct err *e)
{
	return save(folder, folder, true, out, e);
}
