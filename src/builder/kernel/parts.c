#include "builder/kernel/parts.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>

#include "base/fd.h"
#include "builder/kernel/libarchive.h"
#include "builder/kernel/unpack.h"

#define PARTS_MAX (2048 * MIB)
#define PART_OVERHEAD 512 /* so that empty files count too */

static struct slice base_name(struct slice path)
{
	while (slice_has(path, '/'))
		slice_cut(&path, '/');
	return path;
}

/* Empty unless the path is a module's. */
static struct slice module_name(struct slice path)
{
	struct slice rest = base_name(path);
	struct slice name = slice_cut(&rest, '.');

	return slice_eq(slice_cut(&rest, '.'), S("ko")) ? name : S("");
}

static bool same_module(struct slice a, struct slice b)
{
	if (a.len != b.len)
		return false;
	for (size_t i = 0; i < a.len; i++)
		if ((a.ptr[i] == '-' ? '_' : a.ptr[i]) !=
		    (b.ptr[i] == '-' ? '_' : b.ptr[i]))
			return false;
	return true;
}

const struct kernel_module *parts_module(const struct kernel_parts *p,
					 struct slice name)
{
	for (const struct kernel_module *m = p->modules; m != NULL; m = m->next)
		if (same_module(slice_str(m->name), name))
			return m;
	return NULL;
}

bool parts_builtin(const struct kernel_parts *p, struct slice name)
{
	for (struct slice rest = p->builtin; rest.len > 0;)
		if (same_module(module_name(slice_cut(&rest, '\n')), name))
			return true;
	return false;
}

/* Where the content of that file of a modules folder goes, if anywhere. */
static struct slice *place_of(struct kernel_parts *p, struct slice path)
{
	struct slice name = module_name(path);

	if (slice_eq(base_name(path), S("modules.builtin")))
		return &p->builtin;
	if (name.len == 0)
		return NULL;

	struct kernel_module *m = arena_alloc(&p->arena, 1, sizeof(*m));
	*m = (struct kernel_module){arena_str(&p->arena, name),
				    .next = p->modules};
	p->modules = m;
	return &m->packed;
}

static int keep(struct kernel_parts *p, struct slice *place,
		const struct buf *content, struct err *e)
{
	p->bytes += buf_len(content) + PART_OVERHEAD;
	if (p->bytes > PARTS_MAX)
		return err_set(e, ERR_LIMIT,
			       "the kernel and its modules are over %zu MiB",
			       PARTS_MAX / MIB);
	*place = arena_copy(&p->arena, buf_slice(content));
	return 0;
}

static int read_member(struct kernel_parts *p, struct archive *tar,
		       struct slice path, struct err *e)
{
	AUTO(buf_fini) struct buf content = buf_new(KERNEL_FILE_MAX);
	struct slice *place = slice_starts(base_name(path), S("vmlinuz"))
				      ? &p->image
				      : place_of(p, path);

	if (place == NULL)
		return 0;
	if (archive_read_member(tar, &content, e) < 0)
		return -1;
	return keep(p, place, &content, e);
}

static int read_data(struct kernel_parts *p, struct slice data, struct err *e)
{
	AUTO(archive_freep) struct archive *tar = archive_reader();
	struct archive_entry *entry = NULL;
	int result;

	archive_read_support_format_tar(tar);
	if (archive_read_open_memory(tar, data.ptr, data.len) != ARCHIVE_OK)
		return archive_failed(tar, e);
	while ((result = archive_read_next_header(tar, &entry)) == ARCHIVE_OK)
		if (archive_entry_filetype(entry) == AE_IFREG &&
		    read_member(p, tar,
				slice_str(archive_entry_pathname(entry)),
				e) < 0)
			return -1;
	if (result != ARCHIVE_EOF)
		return archive_failed(tar, e);
	if (p->image.len == 0)
		return err_set(e, ERR_INVALID, "the package holds no vmlinuz");
	return 0;
}

int parts_from_package(struct kernel_parts *p, struct slice package,
		       struct err *e)
{
	AUTO(archive_freep) struct archive *ar = archive_reader();
	AUTO(buf_fini) struct buf data = buf_new(KERNEL_FILE_MAX);
	struct archive_entry *entry = NULL;

	archive_read_support_format_ar(ar);
	if (archive_read_open_memory(ar, package.ptr, package.len) ==
	    ARCHIVE_OK) {
		while (archive_read_next_header(ar, &entry) == ARCHIVE_OK) {
			if (!slice_starts(
				    slice_str(archive_entry_pathname(entry)),
				    S("data.tar")))
				continue;
			if (archive_read_member(ar, &data, e) < 0)
				return -1;
			return read_data(p, buf_slice(&data), e);
		}
	}
	return err_set(e, ERR_INVALID, "not a Debian package");
}

static int read_file(struct kernel_parts *p, struct slice *place,
		     const char *path, struct err *e)
{
	AUTO(buf_fini) struct buf content = buf_new(KERNEL_FILE_MAX);

	if (place == NULL)
		return 0;
	if (file_read(AT_FDCWD, path, &content, e) < 0)
		return -1;
	return keep(p, place, &content, e);
}

static void fts_closep(FTS **walk)
{
	if (*walk != NULL)
		fts_close(*walk);
}

static int read_folder(struct kernel_parts *p, const char *folder,
		       struct err *e)
{
	char *const roots[] = {(char *)folder, NULL};
	AUTO(fts_closep)
	FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR,
			     NULL);

	if (walk == NULL)
		return err_sys(e, "read %s", folder);
	for (const FTSENT *f; (f = fts_read(walk)) != NULL;) {
		errno = f->fts_errno;
		if (errno != 0)
			return err_sys(e, "read %s", f->fts_path);
		if (f->fts_info == FTS_F &&
		    read_file(p, place_of(p, slice_str(f->fts_name)),
			      f->fts_path, e) < 0)
			return -1;
	}
	if (p->modules == NULL)
		return err_set(e, ERR_INVALID, "%s holds no module", folder);
	return 0;
}

int parts_from_files(struct kernel_parts *p, const char *image,
		     const char *modules, struct err *e)
{
	if (read_file(p, &p->image, image, e) < 0)
		return -1;
	return modules != NULL ? read_folder(p, modules, e) : 0;
}

void parts_fini(struct kernel_parts *p)
{
	arena_fini(&p->arena);
	*p = (struct kernel_parts){0};
}
