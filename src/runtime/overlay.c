#include "runtime/overlay.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/utsname.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "runtime/loop_disk.h"

/* In the sandbox's folder, and also where it is mounted while we build. */
#define WRITTEN "written"
#define LOWER "lower"
#define ROOT "root"
#define UPPER WRITTEN "/upper"
#define WORK WRITTEN "/work"
#define OPTIONS                                                                \
	"lowerdir=" LOWER ",upperdir=" UPPER ",workdir=" WORK ",userxattr"
/* Or unmounting syncs the host's whole file system. It cannot be used again. */
#define OPTIONS_SCRATCH OPTIONS ",volatile"

static int add_part(struct binds *parts, int folder, const char *place,
		    unsigned flags, struct err *e)
{
	AUTO(freep) char *link = xasprintf("/proc/self/fd/%d", folder);

	return binds_add(parts, link, place, flags, e);
}

static int add_form(struct binds *parts, const struct template *t,
		    struct template_owner owner, struct err *e)
{
	AUTO(closep) int form = template_folder(t, &owner, e);

	return form < 0 ? -1 : add_part(parts, form, LOWER, 0, e);
}

/* All tenants share one form, which a mount shows to each as its own. */
static int lend_form(struct bind *form, const struct ids *ids, struct err *e)
{
	AUTO(closep) int loan = ids_lend_template(ids, e);

	if (loan < 0 || bind_open(form, e) < 0)
		return -1;
	return bind_map_ids(form, loan, e);
}

/* An older overlay refuses such a mount, but only once we are inside. */
static bool overlay_maps_ids(void)
{
	struct utsname host;
	uint64_t major = 0, minor = 0;

	REQUIRE(uname(&host) == 0);

	struct slice release = slice_str(host.release);
	return slice_to_u64(slice_cut(&release, '.'), UINT16_MAX, &major) &&
	       (major > 5 ||
		(slice_to_u64(slice_cut(&release, '.'), UINT16_MAX, &minor) &&
		 minor >= 19));
}

static int plan_lower(struct binds *parts, const struct template *t,
		      const struct ids *ids, struct err *e)
{
	struct template_owner shared = ids_template_owner();
	struct template_owner own = {ids->count > 1 ? OWNER_RANGE : OWNER_ONE,
				     ids->host_uid, ids->host_gid};

	if (ids->kind == IDS_SUBORDINATE)
		return add_form(parts, t, shared, e);
	if (own.kind == OWNER_RANGE && shared.kind == OWNER_RANGE) {
		if (add_form(parts, t, shared, e) < 0)
			return -1;
		if (overlay_maps_ids() && lend_form(parts->items, ids, e) == 0)
			return 0;
		/* Not on this file system, or not in this container. */
		binds_fini(parts);
	}
	return add_form(parts, t, own, e);
}

/* An overlay keeps its own notes in them. A tmpfs has them from Linux 6.6. */
static bool tmpfs_has_user_attributes(void)
{
	AUTO(closep) int file = memfd_create("probe", MFD_CLOEXEC);

	return file >= 0 && fsetxattr(file, "user.probe", "", 0, 0) == 0;
}

/* The most that files may take of the machine's memory, and of this limit. */
static uint64_t half_of_memory(uint64_t limit_bytes)
{
	uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) *
			  (uint64_t)sysconf(_SC_PAGESIZE);

	return (limit_bytes > 0 ? MIN(memory, limit_bytes) : memory) / 2;
}

/* Why a tmpfs cannot be a disk of this size, or NULL. */
static const char *unfit_for_memory(uint64_t disk_bytes)
{
	if (disk_bytes > half_of_memory(0))
		return "the limit is more than half of the machine's";
	return tmpfs_has_user_attributes() ? NULL : "that needs Linux 6.6";
}

static int plan_disk(struct binds *parts, int folder, const struct ids *ids,
		     struct err *e)
{
	AUTO(closep) int written = home_subfolder(folder, WRITTEN, e);

	if (written < 0)
		return -1;
	if (fchown(written, ids->host_uid, ids->host_gid) < 0)
		return err_sys(e, "hand over the folder for what it writes");
	return add_part(parts, written, WRITTEN, BIND_WRITABLE, e);
}

static int plan_loop(struct binds *parts, const struct runtime_shape *shape,
		     const struct ids *ids, struct err *e)
{
	if (ids->kind != IDS_FOREIGN)
		return err_set(e, ERR_DENIED, "that needs root");

	AUTO(closep)
	int disk = loop_disk_mount(shape->folder, shape->limits.disk_bytes, e);
	if (disk < 0)
		return -1;
	if (fchownat(disk, "", ids->host_uid, ids->host_gid, AT_EMPTY_PATH) < 0)
		return err_sys(e, "hand it over");
	binds_add_tree(parts, TAKE_FD(disk), "its disk", WRITTEN);
	return 0;
}

/* Writes stay in memory unless this adds a part for them. */
static int plan_limited(struct overlay *o, const struct runtime_shape *shape,
			const struct ids *ids, struct buf *caveats,
			struct err *e)
{
	uint64_t disk = shape->limits.disk_bytes;
	uint64_t spare = half_of_memory(shape->limits.memory_bytes);
	const char *unfit = unfit_for_memory(disk);
	struct err why;

	o->tmpfs_bytes = MIN(disk, spare);
	if ((unfit != NULL || disk > spare) &&
	    plan_loop(&o->parts, shape, ids, &why) == 0)
		return 0;
	/* Files that crowd the memory limit are better than no disk limit. */
	if (unfit == NULL) {
		o->tmpfs_bytes = disk;
		return 0;
	}
	buf_printf(
		caveats,
		"the disk limit is not enforced: files can be kept neither in memory (%s) nor on a disk of their own (%s)\n",
		unfit, why.text);
	return plan_disk(&o->parts, shape->folder, ids, e);
}

int overlay_plan(struct overlay *o, const struct runtime_shape *shape,
		 const struct ids *ids, struct buf *caveats, struct err *e)
{
	if (plan_lower(&o->parts, shape->template, ids, e) < 0)
		return -1;
	o->is_kept = shape->is_kept;
	if (o->is_kept)
		return plan_disk(&o->parts, shape->kept, ids, e);
	if (shape->limits.disk_bytes > 0)
		return plan_limited(o, shape, ids, caveats, e);
	return plan_disk(&o->parts, shape->folder, ids, e);
}

static int make_folders(const char *const *names, struct err *e)
{
	for (; *names != NULL; names++)
		if (mkdir(*names, 0755) < 0 && errno != EEXIST)
			return err_sys(e, "make %s", *names);
	return 0;
}

int overlay_mount(const struct overlay *o, struct err *e)
{
	static const char *const places[] = {LOWER, WRITTEN, ROOT,
					     "dev", "sys",   NULL};
	static const char *const layers[] = {UPPER, WORK, NULL};

	if (make_folders(places, e) < 0)
		return -1;
	for (size_t i = 0; i < o->parts.count; i++)
		if (bind_attach_here(&o->parts.items[i], e) < 0)
			return -1;
	if (make_folders(layers, e) < 0)
		return -1;
	if (mount("airlock", ROOT, "overlay", MS_NODEV,
		  o->is_kept ? OPTIONS : OPTIONS_SCRATCH) < 0)
		return err_sys(
			e,
			"mount an overlay on the template, which needs the state folder on a local file system that is no overlay itself");
	if (mount("dev", ROOT "/dev", NULL, MS_BIND, NULL) < 0 ||
	    mount("sys", ROOT "/sys", NULL, MS_BIND, NULL) < 0)
		return err_sys(e, "mount /dev and /sys");

	AUTO(closep) int upper = bind_detached(UPPER, e);
	if (upper < 0)
		return -1;
	return chdir(ROOT) < 0 ? err_sys(e, "enter the overlay")
			       : TAKE_FD(upper);
}

void overlay_fini(struct overlay *o)
{
	binds_fini(&o->parts);
}

int overlay_remove(int folder, struct err *e)
{
	return subids_remove(folder, WRITTEN, e);
}
