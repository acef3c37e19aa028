#include "builder/pack.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "builder/tree.h"

struct packer {
	struct archive *tar;
	struct archive_entry_linkresolver *links;
	struct blob *blob;
	const struct hide_set *hidden;
	struct stat top;
	struct err *e;
	bool blob_failed; /* and *e says why */
};

static la_ssize_t on_write(UNUSED struct archive *tar, void *arg,
			   const void *data, size_t len)
{
	struct packer *p = arg;

	p->blob_failed = p->blob_failed ||
			 blob_write(p->blob, slice_of(data, len), p->e) < 0;
	return p->blob_failed ? -1 : (la_ssize_t)len;
}

static int tar_failed(struct packer *p)
{
	if (p->blob_failed)
		return -1;
	return err_set(p->e, ERR_FAILED, "pack it: %.*s",
		       SLICE_FMT(slice_str(archive_error_string(p->tar))));
}

static void entry_freep(struct archive_entry **entry)
{
	archive_entry_free(*entry);
}

static int pack_contents(struct packer *p, int dir, const char *name,
			 const char *path, int64_t left)
{
	AUTO(closep)
	int fd = openat(dir, name,
			O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	uint8_t chunk[64 * KIB];

	while (left > 0) {
		ssize_t len = fd < 0 ? -1 : read(fd, chunk, sizeof(chunk));

		if (len < 0)
			return err_sys(p->e, "read %s", path);
		if (len == 0 || len > left)
			return err_set(p->e, ERR_FAILED,
				       "%s changed while it was read", path);
		if (archive_write_data(p->tar, chunk, (size_t)len) < 0)
			return tar_failed(p);
		left -= len;
	}
	return 0;
}

static int pack_one(struct packer *p, int dir, const char *name,
		    const char *path, const struct stat *st)
{
	AUTO(entry_freep) struct archive_entry *entry = archive_entry_new();
	struct archive_entry *unused = NULL;
	char target[PATH_MAX] = "";

	REQUIRE(entry != NULL);
	if (S_ISLNK(st->st_mode)) {
		if (readlinkat(dir, name, target, sizeof(target) - 1) < 0)
			return err_sys(p->e, "read %s", path);
		archive_entry_copy_symlink(entry, target);
	}
	archive_entry_copy_stat(entry, st);
	archive_entry_copy_pathname(entry, path);
	if (st->st_uid == geteuid())
		archive_entry_set_uid(entry, 0);
	if (st->st_gid == getegid())
		archive_entry_set_gid(entry, 0);
	archive_entry_linkify(p->links, &entry, &unused);
	if (archive_write_header(p->tar, entry) < ARCHIVE_WARN)
		return tar_failed(p);
	if (!S_ISREG(st->st_mode) || archive_entry_hardlink(entry) != NULL ||
	    st->st_size == 0)
		return 0;
	return pack_contents(p, dir, name, path, st->st_size);
}

static int not_dots(const struct dirent *d)
{
	return strcmp(d->d_name, ".") != 0 && strcmp(d->d_name, "..") != 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is bounded */
static int pack_tree(struct packer *p, int dir, const char *name,
		     const char *path, unsigned depth)
{
	AUTO(freep) struct dirent **children = NULL;
	struct stat st;

	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return err_sys(p->e, "%s", path);
	if (hide_set_has(p->hidden, &st))
		return err_set(
			p->e, ERR_DENIED,
			"%s is airlock's state folder, a file of it or a master key, which no template may hold",
			path);
	if (depth > TREE_DEPTH_MAX)
		return err_set(p->e, ERR_LIMIT, "its folders nest too deep");
	if (!S_ISSOCK(st.st_mode) && pack_one(p, dir, name, path, &st) < 0)
		return -1;
	if (!S_ISDIR(st.st_mode) || st.st_dev != p->top.st_dev)
		return 0;

	AUTO(closep) int inner = openat(dir, name, DIR_OPEN);
	int count = inner < 0 ? -1
			      : scandirat(inner, ".", &children, not_dots,
					  alphasort);
	int result = count < 0 ? err_sys(p->e, "list %s", path) : 0;

	for (int i = 0; i < count; i++) {
		AUTO(freep) struct dirent *child = children[i];
		AUTO(freep)
		char *below = xasprintf("%s/%s", path, child->d_name);

		if (result == 0)
			result = pack_tree(p, inner, child->d_name, below,
					   depth + 1);
	}
	return result;
}

static int pack_all(struct packer *p, int folder)
{
	if (archive_write_set_format_gnutar(p->tar) != ARCHIVE_OK ||
	    archive_write_open(p->tar, p, NULL, on_write, NULL) != ARCHIVE_OK)
		return tar_failed(p);
	archive_entry_linkresolver_set_strategy(p->links,
						archive_format(p->tar));
	if (pack_tree(p, folder, ".", ".", 0) < 0) {
		p->blob_failed = true;
		return -1;
	}
	return archive_write_close(p->tar) != ARCHIVE_OK ? tar_failed(p) : 0;
}

int pack_folder(struct draft *d, int folder, const struct hide_set *hidden,
		char digest[static DIGEST_SIZE], struct err *e)
{
	AUTO(blob_freep) struct blob *blob = NULL;
	struct packer p = {.hidden = hidden, .e = e};

	if (hide_set_holds(hidden, folder))
		return err_set(
			e, ERR_DENIED,
			"it is in airlock's state folder, which no template may hold");
	if (fstat(folder, &p.top) < 0)
		return err_sys(e, "read it");
	if (blob_begin(d, &blob, e) < 0)
		return -1;
	p.blob = blob;
	p.tar = archive_write_new();
	p.links = archive_entry_linkresolver_new();
	REQUIRE(p.tar != NULL && p.links != NULL);

	int result = pack_all(&p, folder);
	archive_entry_linkresolver_free(p.links);
	archive_write_free(p.tar);
	return result < 0 ? -1 : blob_finish(blob, NULL, digest, e);
}
