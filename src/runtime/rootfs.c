#include "runtime/rootfs.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "runtime/birth.h"
#include "runtime/devices.h"
#include "runtime/host_template.h"
#include "runtime/kept_files.h"
#include "runtime/path.h"

/* Where the new root is built. The template takes nothing from below it. */
#define SITE "/tmp"
/* Room for the template's own files and the certificates, beyond the limit. */
#define SPARE_BYTES (512 * KIB)
#define SPARE_FILES 1024
#define BYTES_PER_FILE (4 * KIB)

static int check_target(const char *given, char target[static PATH_MAX],
			struct err *e)
{
	static const char *const reserved[] = {
		"/dev/null", "/dev/pts",       "/etc/airlock",
		"/proc",     "/etc/ssl/certs", ROOTFS_GUEST,
	};

	if (!path_normalise(given, target))
		return err_set(
			e, ERR_INVALID,
			"cannot mount at %s: give an absolute path with no \"..\"",
			given);
	for (size_t i = 0; i < ARRAY_LEN(reserved); i++)
		if (path_below(reserved[i], target) != NULL ||
		    path_below(target, reserved[i]) != NULL)
			return err_set(
				e, ERR_INVALID,
				"cannot mount at %s: the sandbox needs its own %s; name another place, as in SRC:/mnt/NAME",
				given, reserved[i]);
	return 0;
}

static int plan_mount(struct rootfs *fs, const struct runtime_mount *m,
		      const struct ids *ids, struct err *e)
{
	char target[PATH_MAX];

	if (check_target(m->target, target, e) < 0)
		return -1;
	for (size_t i = 0; i < fs->mounts.count; i++)
		if (strcmp(fs->mounts.items[i].target, target) == 0)
			return err_set(e, ERR_INVALID, "two mounts at %s",
				       target);
	/* No account of the host's has an id of a tenant's range. */
	if (!m->is_volume || ids->kind != IDS_FOREIGN || ids->count == 1)
		fs->writes_to_host |= m->writable;
	return binds_add(&fs->mounts, m->source, target,
			 (m->writable ? BIND_WRITABLE : 0) |
				 (m->is_volume ? BIND_VOLUME : 0),
			 e);
}

/*
 * Executed through its descriptor, the program would stay within reach as
 * /proc/self/exe, on a mount where its owner can change it.
 */
static int plan_guest(struct rootfs *fs, int program, struct err *e)
{
	AUTO(freep) char *link = xasprintf("/proc/self/fd/%d", program);

	if (binds_add(&fs->mounts, link, ROOTFS_GUEST, 0, e) < 0)
		return err_wrap(e, "the guest program");
	return 0;
}

/* Foreign ids could not reach a source, nor use it, without root's help. */
static int lend_mounts(struct rootfs *fs, const struct ids *ids,
		       struct buf *caveats, struct err *e)
{
	for (size_t i = 0; i < fs->mounts.count; i++) {
		struct bind *b = &fs->mounts.items[i];
		struct err why;

		/* Root in a container may not mount: try again inside. */
		if (bind_open(b, &why) < 0 && why.sys != EPERM) {
			*e = why;
			return -1;
		}
		if (b->flags & BIND_VOLUME)
			continue;
		if (strcmp(b->target, ROOTFS_GUEST) == 0 &&
		    (b->tree < 0 || b->st.st_mode & S_IXOTH))
			continue;
		if (b->tree < 0 || bind_lend(b, ids, &why) < 0)
			buf_printf(
				caveats,
				"the sandbox has only the rights that everyone has to %s (%s)\n",
				b->source, why.text);
	}
	return 0;
}

static int plan_view(struct rootfs *fs, const struct runtime_shape *shape,
		     const struct ids *ids, struct buf *caveats, struct err *e)
{
	for (size_t i = 0; i < fs->mounts.count; i++)
		if (strcmp(fs->mounts.items[i].target, RUNTIME_WORKSPACE) == 0)
			return err_set(e, ERR_INVALID,
				       "cannot mount at " RUNTIME_WORKSPACE
				       ": the workspace is there");
	if (shape->limits.disk_bytes > 0 && shape->view->writable)
		buf_str(caveats,
			"the disk limit does not count what is written to the workspace\n");
	return view_plan(&fs->view, shape->view, ids, e);
}

int rootfs_plan(struct rootfs *fs, const struct runtime_shape *shape,
		const struct ids *ids, const struct mount_table *table,
		struct buf *caveats, struct err *e)
{
	if (shape->mount_count > RUNTIME_MOUNTS_MAX)
		return err_set(e, ERR_LIMIT, "more than %d mounts",
			       RUNTIME_MOUNTS_MAX);
	for (size_t i = 0; i < shape->mount_count; i++)
		if (plan_mount(fs, &shape->mounts[i], ids, e) < 0)
			return -1;
	for (size_t i = 0; i < shape->hidden_count; i++)
		if (hidden_add(&fs->hidden, shape->hidden[i], table, e) < 0)
			return -1;
	if (shape->is_kept &&
	    kept_files_plan(&fs->mounts, shape, ids, caveats, e) < 0)
		return -1;
	if (plan_guest(fs, shape->guest_program, e) < 0 ||
	    (shape->view != NULL && plan_view(fs, shape, ids, caveats, e) < 0))
		return -1;
	fs->on_template = shape->template != NULL;
	if (fs->on_template &&
	    overlay_plan(&fs->overlay, shape, ids, caveats, e) < 0)
		return -1;
	fs->size_bytes = fs->on_template ? fs->overlay.tmpfs_bytes
					 : shape->limits.disk_bytes;
	return ids->kind == IDS_FOREIGN ? lend_mounts(fs, ids, caveats, e) : 0;
}

void rootfs_fini(struct rootfs *fs)
{
	binds_fini(&fs->mounts);
	hidden_fini(&fs->hidden);
	view_fini(&fs->view);
	overlay_fini(&fs->overlay);
}

static int open_all(struct binds *list, struct err *e)
{
	for (size_t i = 0; i < list->count; i++)
		if (bind_open(&list->items[i], e) < 0)
			return -1;
	return 0;
}

int rootfs_open(struct rootfs *fs, const struct ids *ids, struct err *e)
{
	for (size_t i = 0; i < fs->mounts.count; i++)
		if (fs->mounts.items[i].flags & BIND_VOLUME &&
		    bind_open(&fs->mounts.items[i], e) < 0)
			return -1;
	if (open_all(&fs->view.parts, e) < 0)
		return -1;
	if (!fs->on_template)
		return 0;
	/* Here the sandbox's root is not the caller. */
	if (ids->kind == IDS_SUBORDINATE && open_all(&fs->mounts, e) < 0)
		return -1;
	return open_all(&fs->overlay.parts, e);
}

static int attach_all(const struct binds *list, const struct hidden *hidden,
		      struct err *e)
{
	for (size_t i = 0; i < list->count; i++)
		if (bind_attach(&list->items[i], hidden, e) < 0)
			return -1;
	return 0;
}

/* Leaves the working folder in it. */
static int mount_site(uint64_t size_bytes, struct err *e)
{
	uint64_t size = MIN(size_bytes, INT64_MAX);
	char options[128] = "mode=0755";

	if (size > 0)
		snprintf(options, sizeof(options),
			 "mode=0755,size=%" PRIu64 ",nr_inodes=%" PRIu64,
			 size + SPARE_BYTES,
			 size / BYTES_PER_FILE + SPARE_FILES);
	if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return err_sys(e, "part from the host's mounts");
	if (mount("airlock", SITE, "tmpfs", MS_NOSUID | MS_NODEV, options) <
		    0 ||
	    chdir(SITE) < 0)
		return err_sys(e, "mount the root file system on " SITE);
	return 0;
}

/* The kernel allows a new /proc only while a whole one is in view. */
static int mount_kernel_folders(struct err *e)
{
	if (mount("proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC,
		  NULL) < 0)
		return err_sys(e, "mount /proc");
	if (mount("devpts", "dev/pts", "devpts", MS_NOSUID | MS_NOEXEC,
		  "newinstance,ptmxmode=0666,mode=0600,max=512") < 0)
		return err_sys(e, "mount /dev/pts");
	return 0;
}

/* Leaves the working folder in it. */
static int build_root(struct rootfs *fs, struct binds *borrowed, struct err *e)
{
	if (mount_site(fs->size_bytes, e) < 0)
		return -1;
	if (fs->on_template ? (fs->upper = overlay_mount(&fs->overlay, e)) < 0
			    : host_template_build(AT_FDCWD, borrowed, e) < 0)
		return -1;
	return devices_build(AT_FDCWD, borrowed, e);
}

int rootfs_enter(struct rootfs *fs, const struct ids *ids, struct err *e)
{
	AUTO(binds_fini) struct binds template = {0};

	umask(0);
	if (open_all(&fs->mounts, e) < 0 ||
	    view_mount(&fs->view, SITE, &fs->mounts, e) < 0 ||
	    build_root(fs, &template, e) < 0 || open_all(&template, e) < 0 ||
	    mount_kernel_folders(e) < 0 || birth_leave_host(e) < 0)
		return -1;
	umask(022);
	if (!fs->on_template && ids->count > 1 &&
	    chown("/home/user", RUNTIME_USER_UID, RUNTIME_USER_UID) < 0)
		return err_sys(e, "hand over /home/user");
	if (attach_all(&template, &fs->hidden, e) < 0 ||
	    bind_freeze("/proc/sys", e) < 0 || bind_cover("/proc/keys", e) < 0)
		return -1;
	return attach_all(&fs->mounts, &fs->hidden, e);
}
