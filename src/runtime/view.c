#include "runtime/view.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "runtime/path.h"

#ifndef OPEN_TREE_CLONE
#define OPEN_TREE_CLONE 1
#endif

#define LOWER "lower"
#define MERGED "merged"
#define WORK VIEW_WRITTEN "/work"
#define READING "lowerdir=" VIEW_MASK ":" LOWER ",userxattr"
/* Unless it is volatile, unmounting syncs the host's whole file system. */
#define WRITING READING ",upperdir=" VIEW_UPPER ",workdir=" WORK ",volatile"

static int add_part(struct view *v, const struct runtime_view *asked,
		    const char *name, unsigned flags, struct err *e)
{
	AUTO(freep) char *path = path_join(asked->folder, name);

	return binds_add(&v->parts, path, name, flags, e);
}

/* The mask belongs to the source's owner too. */
static int lend(struct view *v, const struct stat *source,
		const struct ids *ids, struct err *e)
{
	AUTO(closep)
	int loan = ids_lend(ids, source->st_uid, source->st_gid, e);

	if (loan < 0)
		return -1;
	for (size_t i = 0; i < v->parts.count; i++)
		if (bind_open(&v->parts.items[i], e) < 0 ||
		    bind_map_ids(&v->parts.items[i], loan, e) < 0)
			return err_wrap(
				e,
				"under root, a workspace and the state folder need a file system with id-mapped mounts");
	return 0;
}

static int make_folder(int dir, const char *name, mode_t mode,
		       const struct ids *ids, struct err *e)
{
	bool range = ids->count > 1;

	if (mkdirat(dir, name, 0700) < 0 || fchmodat(dir, name, mode, 0) < 0 ||
	    (ids->kind == IDS_FOREIGN &&
	     fchownat(dir, name, ids->host_uid + (range ? ids->user : 0),
		      ids->host_gid + (range ? ids->group : 0), 0) < 0))
		return err_sys(e, "make a folder for the workspace's changes");
	return 0;
}

int view_plan(struct view *v, const struct runtime_view *asked,
	      const struct ids *ids, struct err *e)
{
	AUTO(closep) int folder = open(asked->folder, O_PATH | O_CLOEXEC);
	struct stat st;

	v->writable = asked->writable;
	if (folder < 0 || stat(asked->source, &st) < 0)
		return err_sys(e, "the workspace");
	if (binds_add(&v->parts, asked->source, LOWER, 0, e) < 0 ||
	    add_part(v, asked, VIEW_MASK, 0, e) < 0 ||
	    (ids->kind == IDS_FOREIGN && lend(v, &st, ids, e) < 0))
		return -1;
	if (!v->writable)
		return 0;
	if (make_folder(folder, VIEW_WRITTEN, 0700, ids, e) < 0 ||
	    make_folder(folder, WORK, 0700, ids, e) < 0 ||
	    make_folder(folder, VIEW_UPPER, st.st_mode & ACCESSPERMS, ids, e) <
		    0)
		return -1;
	return add_part(v, asked, VIEW_WRITTEN, BIND_WRITABLE, e);
}

int view_mount(const struct view *v, const char *site, struct binds *mounts,
	       struct err *e)
{
	if (v->parts.count == 0)
		return 0;
	if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
	    mount("airlock", site, "tmpfs", 0, NULL) < 0 || chdir(site) < 0 ||
	    mkdir(MERGED, 0755) < 0)
		return err_sys(e, "make a place for the workspace");
	for (size_t i = 0; i < v->parts.count; i++) {
		if (mkdir(v->parts.items[i].target, 0755) < 0)
			return err_sys(e, "make a place for the workspace");
		if (bind_attach_here(&v->parts.items[i], e) < 0)
			return -1;
	}
	if (mount("workspace", MERGED, "overlay",
		  MS_NOSUID | MS_NODEV | (v->writable ? 0 : MS_RDONLY),
		  v->writable ? WRITING : READING) < 0)
		return err_sys(
			e,
			"mount an overlay on the workspace, which must have nothing mounted in it, and needs the state folder on a local file system that is no overlay itself");

	int tree = (int)syscall(SYS_open_tree, AT_FDCWD, MERGED,
				OPEN_TREE_CLONE | O_CLOEXEC);
	if (tree < 0)
		return err_sys(e, "take the workspace's overlay");
	binds_add_tree(mounts, tree, "the workspace", RUNTIME_WORKSPACE);
	return 0;
}

void view_fini(struct view *v)
{
	binds_fini(&v->parts);
}
