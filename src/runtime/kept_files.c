#include "runtime/kept_files.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/mem.h"
#include "runtime/path.h"

static const struct home_folder {
	const char *name, *target;
	uid_t owner;
} homes[] = {
	{"home", "/home/user", RUNTIME_USER_UID},
	{"root", "/root", 0},
};

/* Whether a mount, other than `but`, is at the path or above it. */
static bool is_covered(const struct binds *mounts, const char *path,
		       const struct bind *but)
{
	for (size_t i = 0; i < mounts->count; i++)
		if (&mounts->items[i] != but &&
		    path_below(path, mounts->items[i].target) != NULL)
			return true;
	return false;
}

static bool is_in_a_home(const char *path)
{
	for (size_t i = 0; i < ARRAY_LEN(homes); i++)
		if (path_below(path, homes[i].target) != NULL)
			return true;
	return false;
}

static int add_home(struct binds *mounts, const struct home_folder *h, int kept,
		    const struct ids *ids, struct err *e)
{
	AUTO(freep)
	char *path = xasprintf("/proc/self/fd/%d/%s", kept, h->name);
	uid_t offset = ids->count > 1 ? h->owner : 0;

	if (mkdirat(kept, h->name, 0755) < 0 && errno != EEXIST)
		return err_sys(e, "make a folder to keep %s in", h->target);
	if (ids->kind == IDS_FOREIGN &&
	    fchownat(kept, h->name, ids->host_uid + offset,
		     ids->host_gid + offset, AT_SYMLINK_NOFOLLOW) < 0)
		return err_sys(e, "hand over %s", h->target);
	return binds_add(mounts, path, h->target, BIND_WRITABLE | BIND_VOLUME,
			 e);
}

int kept_files_plan(struct binds *mounts, const struct runtime_shape *shape,
		    const struct ids *ids, struct buf *caveats, struct err *e)
{
	if (shape->limits.disk_bytes > 0)
		buf_str(caveats,
			"the disk limit is not enforced on the files that --name keeps: only a microVM's is\n");
	for (size_t i = 0; i < mounts->count; i++) {
		struct bind *b = &mounts->items[i];

		if ((shape->template != NULL || is_in_a_home(b->target)) &&
		    !is_covered(mounts, b->target, b))
			b->flags |= BIND_ON_KEPT;
	}
	for (size_t i = 0; shape->template == NULL && i < ARRAY_LEN(homes); i++)
		if (!is_covered(mounts, homes[i].target, NULL) &&
		    add_home(mounts, &homes[i], shape->kept, ids, e) < 0)
			return -1;
	return 0;
}
