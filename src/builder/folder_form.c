#include "builder/folder_form.h"

#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "builder/layer.h"
#include "runtime/ids.h"

struct place {
	int dir;
	const struct template_owner *owner;
};

static uint32_t host_id(const struct template_owner *owner, uint32_t first,
			uint32_t id)
{
	if (owner->kind == OWNER_ONE)
		return first;
	if (id >= IDS_RANGE_LEN)
		id = IDS_NOBODY;
	return owner->kind == OWNER_RANGE ? first + id : id;
}

/*
 * With one owner a set-id bit would stand for that account of the host, and
 * there is no root to get past a mode that shuts the owner out.
 */
static mode_t host_mode(const struct template_owner *owner, mode_t mode)
{
	if (owner->kind != OWNER_ONE)
		return mode & ALLPERMS;
	return (mode & (ACCESSPERMS | S_ISVTX)) |
	       (S_ISDIR(mode) ? S_IRWXU : S_IRUSR);
}

int folder_form_stamp(int dir, const char *name, const struct node *node,
		      const struct template_owner *owner, struct err *e)
{
	const struct timespec times[] = {{node->mtime}, {node->mtime}};

	if (fchownat(dir, name, host_id(owner, owner->uid, node->uid),
		     host_id(owner, owner->gid, node->gid),
		     AT_SYMLINK_NOFOLLOW) < 0 ||
	    (!S_ISLNK(node->mode) &&
	     fchmodat(dir, name, host_mode(owner, node->mode), 0) < 0) ||
	    utimensat(dir, name, times, AT_SYMLINK_NOFOLLOW) < 0)
		return err_sys(e, "set the owner and mode of a file");
	return 0;
}

static int write_node(void *arg, const char *name, struct node *node,
		      struct err *e);

static int write_folder(const struct place *at, const char *name,
			const struct node *folder, struct err *e)
{
	if (mkdirat(at->dir, name, 0700) < 0)
		return err_sys(e, "make the folder %s", name);

	AUTO(closep) int inner = openat(at->dir, name, DIR_OPEN);
	if (inner < 0)
		return err_sys(e, "open the folder %s", name);
	return tree_each(folder, write_node, &(struct place){inner, at->owner},
			 e);
}

static int create(const struct place *at, const char *name,
		  const struct node *node, struct err *e)
{
	if (S_ISDIR(node->mode))
		return write_folder(at, name, node, e);
	if (S_ISREG(node->mode))
		return file_write(at->dir, name, node->text, 0600, e);
	if ((S_ISLNK(node->mode)
		     ? symlinkat((const char *)node->text.ptr, at->dir, name)
		     : mkfifoat(at->dir, name, 0600)) < 0)
		return err_sys(e, "make %s", name);
	return 0;
}

static int write_node(void *arg, const char *name, struct node *node,
		      struct err *e)
{
	const struct place *at = arg;
	char number[LAYER_NUMBER_SIZE];

	if (S_ISREG(node->mode) && node->layer >= 0) {
		if (linkat(node->layer, layer_file_name(node->number, number),
			   at->dir, name, 0) < 0)
			return err_sys(e, "make %s", name);
		return 0;
	}
	if (create(at, name, node, e) < 0)
		return -1;
	return folder_form_stamp(at->dir, name, node, at->owner, e);
}

int folder_form_write(const struct tree *t, int dir, const char *name,
		      const struct template_owner *owner, struct err *e)
{
	return write_node(&(struct place){dir, owner}, name, t->root, e);
}
