#include "base/dir.h"

#include <errno.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"

#define DEPTH_MAX 16

DIR *dir_list(int dir, const char *path)
{
	int fd = openat(dir, path, DIR_OPEN);
	DIR *list = fd >= 0 ? fdopendir(fd) : NULL;

	if (list == NULL)
		closep(&fd);
	return list;
}

static bool is_dots(const char *name)
{
	return strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

const char *dir_next(DIR *list)
{
	const struct dirent *entry;

	while (list != NULL && (entry = readdir(list)) != NULL)
		if (!is_dots(entry->d_name))
			return entry->d_name;
	return NULL;
}

void closedirp(DIR **list)
{
	if (*list != NULL)
		closedir(TAKE(*list));
}

/* What lies too deep moves to the top, for the next pass to find. */
static int hoist(int dir, const char *name, int top)
{
	uint8_t bytes[16];
	char fresh[2 * sizeof(bytes) + 1] = "";
	struct buf text = buf_over(fresh, sizeof(fresh));

	if (getentropy(bytes, sizeof(bytes)) < 0)
		return -1;
	text_hex(&text, slice_of(bytes, sizeof(bytes)));
	return renameat(dir, name, top, fresh);
}

static int remove_entry(int dir, const char *name, int top, unsigned depth);

/* NOLINTNEXTLINE(misc-no-recursion): the depth is bounded */
static int remove_contents(int dir, int top, unsigned depth)
{
	_Alignas(struct dirent64) char room[2048];
	ssize_t len;

	if (lseek(dir, 0, SEEK_SET) < 0)
		return -1;
	while ((len = getdents64(dir, room, sizeof(room))) > 0) {
		for (ssize_t at = 0; at < len;) {
			const struct dirent64 *entry = (void *)(room + at);

			at += entry->d_reclen;
			if (!is_dots(entry->d_name) &&
			    remove_entry(dir, entry->d_name, top, depth) < 0)
				return -1;
		}
	}
	return len < 0 ? -1 : 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is bounded */
static int remove_entry(int dir, const char *name, int top, unsigned depth)
{
	if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
		return 0;
	if (errno != EISDIR)
		return -1;
	if (unlinkat(dir, name, AT_REMOVEDIR) == 0)
		return 0;
	/* It may yet be open to us, if it is another's or there is no /proc. */
	if (fchmodat(dir, name, 0700, AT_SYMLINK_NOFOLLOW) < 0 &&
	    errno != EPERM && errno != ENOTSUP)
		return -1;
	if (depth == DEPTH_MAX)
		return hoist(dir, name, top);

	AUTO(closep) int inner = openat(dir, name, DIR_OPEN);
	if (inner < 0)
		return -1;
	do {
		if (remove_contents(inner, depth > 0 ? top : inner, depth + 1) <
		    0)
			return -1;
		if (unlinkat(dir, name, AT_REMOVEDIR) == 0)
			return 0;
	} while (errno == ENOTEMPTY);
	return -1;
}

int dir_remove(int dir, const char *name)
{
	return remove_entry(dir, name, -1, 0);
}
