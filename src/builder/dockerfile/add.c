#include "builder/dockerfile/add.h"

#include "base/mem.h"
#include "builder/dockerfile/place.h"

static const mode_t types[] = {
	[ENTRY_FILE] = S_IFREG,	   [ENTRY_FOLDER] = S_IFDIR,
	[ENTRY_SYMLINK] = S_IFLNK, [ENTRY_HARDLINK] = S_IFREG,
	[ENTRY_FIFO] = S_IFIFO,
};

int add_start(struct add *a, const struct draft *draft, int fd, struct err *e)
{
	struct stat st;

	if (fstat(fd, &st) < 0)
		return err_sys(e, "look at it");
	a->allowance = draft_allowance(draft, (uint64_t)st.st_size);
	if (unpack_start(&a->unpack, fd, &a->allowance, e) < 0)
		return -1;

	int result = unpack_next(&a->unpack, &a->entry, e);
	if (result < 0 && e->code == ERR_INVALID && a->allowance.files == 0)
		return 0;
	return result;
}

static char *below(const char *folder, struct slice path)
{
	AUTO(freep) char *given = slice_dup(path);
	AUTO(freep) char *clean = place_clean(given, NULL);

	return place_join(folder, clean);
}

static int pour_entry(struct add *a, const char *folder,
		      const struct owner *owner, struct ustar *out,
		      struct err *e)
{
	const struct tar_entry *from = &a->entry;
	AUTO(freep) char *path = below(folder, from->path);
	AUTO(freep) char *target = NULL;
	struct slice data;
	int result;

	REQUIRE(from->kind < ARRAY_LEN(types) && types[from->kind] != 0);
	if (from->kind == ENTRY_HARDLINK)
		target = below(folder, from->link);
	if (from->kind == ENTRY_SYMLINK)
		target = slice_dup(from->link);

	struct ustar_entry to = {
		.path = path,
		.mode = types[from->kind] | (from->mode & ALLPERMS),
		.uid = owner != NULL ? owner->uid : from->uid,
		.gid = owner != NULL ? owner->gid : from->gid,
		.time = from->mtime,
		.size = from->size,
		.target = target,
	};
	/* The folder itself stays as it is. */
	if (strcmp(path, folder) == 0)
		return 0;
	if (ustar_header(out, &to, e) < 0)
		return -1;
	while ((result = unpack_read(&a->unpack, &data, e)) > 0)
		if (ustar_data(out, data, e) < 0)
			return -1;
	return result;
}

int add_pour(struct add *a, const char *folder, const struct owner *owner,
	     struct ustar *out, struct err *e)
{
	int result;

	do {
		if (pour_entry(a, folder, owner, out, e) < 0)
			return -1;
		result = unpack_next(&a->unpack, &a->entry, e);
	} while (result > 0);
	return result;
}

void add_fini(struct add *a)
{
	unpack_fini(&a->unpack);
}
