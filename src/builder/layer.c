#include "builder/layer.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "builder/folder_form.h"

#define ENTRIES "entries"
#define ENTRIES_MAX (1024 * MIB)

const char *layer_file_name(uint32_t number, char out[static LAYER_NUMBER_SIZE])
{
	snprintf(out, LAYER_NUMBER_SIZE, "%u", number);
	return out;
}

static int save_file(struct unpack *u, const struct tar_entry *entry, int layer,
		     const char *name, const struct template_owner *owner,
		     struct err *e)
{
	const struct node file = {.mode = S_IFREG | entry->mode,
				  .uid = entry->uid,
				  .gid = entry->gid,
				  .mtime = entry->mtime};
	AUTO(closep)
	int fd = openat(layer, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
			0600);
	struct slice data;
	int more;

	if (fd < 0)
		return err_sys(e, "make a file");
	while ((more = unpack_read(u, &data, e)) > 0)
		if (fd_write_all(fd, data, e) < 0)
			return -1;
	return more < 0 ? -1 : folder_form_stamp(layer, name, &file, owner, e);
}

int layer_unpack(int archive, int layer, const struct template_owner *owner,
		 struct allowance *allowance, struct err *e)
{
	AUTO(buf_fini) struct buf entries = buf_new(ENTRIES_MAX);
	AUTO(unpack_fini) struct unpack u = {0};
	char name[LAYER_NUMBER_SIZE];
	struct tar_entry entry;
	int more;

	if (unpack_start(&u, archive, allowance, e) < 0)
		return -1;
	for (uint32_t n = 0; (more = unpack_next(&u, &entry, e)) > 0; n++) {
		entry_write(&entries, &entry);
		if (entries.bad)
			return err_set(e, ERR_LIMIT, "it has too many entries");
		if (entry.kind == ENTRY_FILE &&
		    save_file(&u, &entry, layer, layer_file_name(n, name),
			      owner, e) < 0)
			return -1;
	}
	if (more < 0)
		return -1;
	return file_write(layer, ENTRIES, buf_slice(&entries), 0600, e);
}

int layer_apply(int layer, struct tree *t, struct err *e)
{
	AUTO(buf_fini) struct buf entries = buf_new(ENTRIES_MAX);

	if (file_read(layer, ENTRIES, &entries, e) < 0)
		return -1;
	return tree_apply(t, buf_slice(&entries), layer, e);
}

int layer_open_file(const struct node *file, struct err *e)
{
	char name[LAYER_NUMBER_SIZE];
	int fd = openat(file->layer, layer_file_name(file->number, name),
			O_RDONLY | O_CLOEXEC);

	return fd < 0 ? err_sys(e, "open an unpacked file") : fd;
}
