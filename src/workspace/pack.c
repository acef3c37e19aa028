#include "workspace/pack.h"

#include <errno.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "workspace/stream.h"

struct packer {
	struct writer out;
	bool is_overlay;
	struct err *e;
};

struct node {
	int dir;
	int mask; /* the same folder in the mask, or -1 */
	const char *name, *path;
	unsigned depth;
	struct stat st;
};

static int pack_file(struct packer *p, const struct node *n)
{
	AUTO(closep)
	int fd = openat(n->dir, n->name,
			O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0)
		return err_sys(p->e, "read %s", n->path);
	writer_file(&p->out, n->name, (uint64_t)n->st.st_size);
	if (writer_data_of(&p->out, fd, n->st.st_size, p->e) < 0)
		return err_wrap(p->e, "%s", n->path);
	writer_end(&p->out, &n->st);
	return 0;
}

static int pack_link(struct packer *p, const struct node *n)
{
	char target[PATH_MAX];
	ssize_t len = readlinkat(n->dir, n->name, target, sizeof(target));

	if (len < 0)
		return err_sys(p->e, "read the link %s", n->path);
	writer_link(&p->out, n->name, slice_of(target, (size_t)len));
	writer_end(&p->out, &n->st);
	return 0;
}

static int by_bytes(const struct dirent **a, const struct dirent **b)
{
	return strcmp((*a)->d_name, (*b)->d_name);
}

static int is_child(const struct dirent *d)
{
	return strcmp(d->d_name, ".") != 0 && strcmp(d->d_name, "..") != 0;
}

static bool is_opaque(int folder)
{
	char value = 0;

	return fgetxattr(folder, OVERLAY_OPAQUE, &value, 1) == 1 &&
	       value == 'y';
}

static int pack_node(struct packer *p, struct node *n);

/* NOLINTNEXTLINE(misc-no-recursion): at most ARCHIVE_DEPTH_MAX deep */
static int pack_folder(struct packer *p, const struct node *n)
{
	AUTO(closep) int fd = -1;
	AUTO(closep) int mask = -1;
	AUTO(freep) struct dirent **names = NULL;
	int count, result = 0;

	if (n->depth == ARCHIVE_DEPTH_MAX)
		return err_set(p->e, ERR_LIMIT, "folders nest over %d deep: %s",
			       ARCHIVE_DEPTH_MAX, n->path);
	if ((n->mask >= 0 && (mask = openat(n->mask, n->name, DIR_OPEN)) < 0) ||
	    (fd = openat(n->dir, n->name, DIR_OPEN)) < 0 ||
	    (count = scandirat(fd, ".", &names, is_child, by_bytes)) < 0)
		return err_sys(p->e, "list %s", n->path);
	writer_folder(&p->out, n->name, p->is_overlay && is_opaque(fd));
	for (int i = 0; i < count; i++) {
		const char *name = names[i]->d_name;
		AUTO(freep) char *path = xasprintf("%s/%s", n->path, name);

		if (result == 0 && !p->out.failed)
			result = pack_node(p,
					   &(struct node){fd, mask, name, path,
							  n->depth + 1});
		free(names[i]);
	}
	writer_end(&p->out, &n->st);
	return result;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int pack_node(struct packer *p, struct node *n)
{
	if (n->mask >= 0 &&
	    fstatat(n->mask, n->name, &n->st, AT_SYMLINK_NOFOLLOW) < 0) {
		if (errno != ENOENT)
			return err_sys(p->e, "look at the mask of %s", n->path);
		n->mask = -1;
	}
	if (n->mask >= 0 && !S_ISDIR(n->st.st_mode))
		n->dir = n->mask;
	if (fstatat(n->dir, n->name, &n->st, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0
				       : err_sys(p->e, "look at %s", n->path);
	switch (n->st.st_mode & S_IFMT) {
	case S_IFDIR:
		return pack_folder(p, n);
	case S_IFREG:
		return pack_file(p, n);
	case S_IFLNK:
		return pack_link(p, n);
	default: /* a whiteout; or a pipe or a socket, which stays inside */
		if (p->is_overlay)
			writer_removed(&p->out, n->name);
		return 0;
	}
}

static int pack(int folder, int mask, int out, struct err *e)
{
	struct packer p = {writer_new(out), mask < 0, e};
	int result = pack_node(&p, &(struct node){folder, mask, ".", "."});

	if (result == 0)
		result = writer_flush(&p.out, e);
	writer_fini(&p.out);
	return result;
}

int pack_changes(int upper, int out, struct err *e)
{
	return pack(upper, -1, out, e);
}

int pack_view(int folder, int mask, int out, struct err *e)
{
	return pack(folder, mask, out, e);
}
