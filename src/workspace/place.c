#include "workspace/place.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"

#define PIECE (64 * KIB)

/* Where data next begins, or `size`. */
static off_t next_data(int fd, off_t at, off_t size)
{
	off_t found = lseek(fd, at, SEEK_DATA);

	if (found < 0)
		return errno == ENXIO ? size : at;
	return found;
}

static bool same_bytes(int a, int b, off_t size)
{
	AUTO(freep) uint8_t *room = xmalloc(2 * PIECE);

	for (off_t at = 0;;) {
		off_t in_a = next_data(a, at, size),
		      in_b = next_data(b, at, size);

		at = MIN(in_a, in_b);
		if (at >= size)
			return true;

		ssize_t len = pread(a, room, PIECE, at);
		if (len <= 0 || pread(b, room + PIECE, PIECE, at) != len ||
		    memcmp(room, room + PIECE, (size_t)len) != 0)
			return false;
		at += len;
	}
}

bool place_is_same(int dir, const char *name, const struct stat *st,
		   const struct entry *n, int content)
{
	if (n->kind == ITEM_SYMLINK) {
		char target[PATH_MAX] = "";

		return readlinkat(dir, name, target, sizeof(target) - 1) > 0 &&
		       strcmp(target, n->target) == 0;
	}
	if (n->kind != ITEM_FILE || !S_ISREG(st->st_mode) ||
	    st->st_size != n->st.st_size ||
	    (st->st_mode & ACCESSPERMS) != n->st.st_mode)
		return false;

	AUTO(closep)
	int fd = openat(dir, name,
			O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	return fd >= 0 && same_bytes(fd, content, st->st_size);
}

static int copy_bytes(int from, int to, off_t size)
{
	AUTO(freep) uint8_t *room = xmalloc(PIECE);
	off_t at = 0, end = 0;

	while ((at = next_data(from, end, size)) < size) {
		ssize_t len = pread(from, room, PIECE, at);

		if (len <= 0 || (len = pwrite(to, room, (size_t)len, at)) <= 0)
			return -1;
		end = at + len;
	}
	return end < size ? ftruncate(to, size) : 0;
}

int place_draft(int dir, const char *draft, const struct entry *n, int content)
{
	const struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
					 n->st.st_mtim};

	if (unlinkat(dir, draft, 0) < 0 && errno != ENOENT)
		return -1;
	if (n->kind == ITEM_SYMLINK)
		return symlinkat(n->target, dir, draft);

	AUTO(closep)
	int fd = openat(dir, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
			0600);
	if (fd < 0 || copy_bytes(content, fd, n->st.st_size) < 0 ||
	    fchmod(fd, n->st.st_mode) < 0 || futimens(fd, times) < 0)
		return -1;
	return close(TAKE_FD(fd));
}

int place_as_new(int dir, const char *draft, const char *name)
{
	if (renameat2(dir, draft, dir, name, RENAME_NOREPLACE) == 0)
		return 0;
	/* NFS has no such flag. */
	if (errno != EINVAL || linkat(dir, draft, dir, name, 0) < 0)
		return -1;
	return unlinkat(dir, draft, 0);
}

int place_open_parent(int root, const char *place, const char **name)
{
	int dir = openat(root, ".", O_PATH | DIR_OPEN);

	for (const char *slash; (slash = strchr(place, '/')) != NULL;
	     place = slash + 1) {
		AUTO(closep) int above = dir;
		AUTO(freep)
		char *part =
			slice_dup(slice_of(place, (size_t)(slash - place)));

		dir = above < 0 ? -1 : openat(above, part, O_PATH | DIR_OPEN);
	}
	*name = place;
	return dir;
}
