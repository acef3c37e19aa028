/*
 * A workspace in a microVM: an overlay on a copy, so that the changes lie apart
 * on the disk. The host reads them from there, even if the machine is killed.
 */
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "guest/service.h"
#include "guest/services/archive.h"
#include "guest/services/path.h"
#include "runtime/vm/boot.h"

#define FLUSH_CENTISECONDS "20"

enum {
	ARG_TARGET = 1,
	ARG_ID,
	ARG_OWNER,
	ARG_ACCESS,
	ARG_COUNT,
};

/* Older C libraries cannot have sys/mount.h beside linux/fs.h. */
static int mount_on(const char *target, const char *source, const char *type,
		    unsigned long flags, const char *options, struct err *e)
{
	if (syscall(SYS_mount, source, target, type, flags, options) < 0)
		return err_sys(e, "mount %s on %s", type, target);
	return 0;
}

/* Leaves the working folder in a new one, beside the root's own layers. */
static int enter_disk(const char *target, const char *id, struct err *e)
{
	if (path_make_folders(target, e) < 0 ||
	    mount_on(target, BOOT_DISK_DEVICE, "ext4", MS_NOATIME, NULL, e) < 0)
		return -1;
	if (chdir(target) < 0 || dir_remove(AT_FDCWD, GUEST_VIEWS) < 0 ||
	    mkdir(GUEST_VIEWS, 0755) < 0 || chdir(GUEST_VIEWS) < 0 ||
	    mkdir(id, 0755) < 0 || chdir(id) < 0)
		return err_sys(e, "make a folder on the disk");
	return 0;
}

static int make_layer(const char *name, uid_t uid, gid_t gid, int more_flags,
		      struct err *e)
{
	AUTO(closep) int fd = mkdir(name, 0755) < 0 ? -1 : open(name, DIR_OPEN);
	int flags = 0;

	if (fd < 0 || fchown(fd, uid, gid) < 0 ||
	    ioctl(fd, FS_IOC_GETFLAGS, &flags) < 0 ||
	    ioctl(fd, FS_IOC_SETFLAGS, &(int){flags | more_flags}) < 0)
		return err_sys(e, "make the %s layer", name);
	return TAKE_FD(fd);
}

static int make_work(int more_flags, struct err *e)
{
	AUTO(closep) int work = make_layer("work", 0, 0, more_flags, e);

	return work < 0 ? -1 : 0;
}

/* As the user, so that every file is the user's. */
static int unpack(int lower, uid_t uid, gid_t gid, struct err *e)
{
	if (setegid(gid) < 0 || seteuid(uid) < 0)
		return err_sys(e, "become the user");
	if (archive_restore_folder(STDIN_FILENO, lower, e) < 0)
		return -1;
	return seteuid(0) < 0 || setegid(0) < 0 ? err_sys(e, "become root") : 0;
}

/* Synchronous files still leave modes, links and empty files in memory. */
static int flush_often(struct err *e)
{
	if (file_write(AT_FDCWD, "/proc/sys/vm/dirty_expire_centisecs",
		       S(FLUSH_CENTISECONDS), 0, e) < 0)
		return -1;
	return file_write(AT_FDCWD, "/proc/sys/vm/dirty_writeback_centisecs",
			  S(FLUSH_CENTISECONDS), 0, e);
}

static int make_view(char *const argv[], struct err *e)
{
	const int at_once =
		FS_SYNC_FL | FS_DIRSYNC_FL; /* which are inherited */
	AUTO(closep) int lower = -1;
	AUTO(closep) int upper = -1;
	uint64_t uid = 0, gid = 0;

	for (int i = 0; i < ARG_COUNT; i++)
		if (argv[i] == NULL)
			return err_set(e, ERR_INVALID, "too few arguments");

	struct slice owner = slice_str(argv[ARG_OWNER]);
	if (!slice_to_u64(slice_cut(&owner, ':'), UINT32_MAX, &uid) ||
	    !slice_to_u64(owner, UINT32_MAX, &gid))
		return err_set(e, ERR_INVALID, "expected UID:GID");
	if (enter_disk(argv[ARG_TARGET], argv[ARG_ID], e) < 0 ||
	    (lower = make_layer("lower", (uid_t)uid, (gid_t)gid, 0, e)) < 0 ||
	    (upper = make_layer(GUEST_VIEW_UPPER, (uid_t)uid, (gid_t)gid,
				at_once, e)) < 0 ||
	    make_work(at_once, e) < 0 ||
	    unpack(lower, (uid_t)uid, (gid_t)gid, e) < 0 ||
	    mount_on(argv[ARG_TARGET], "workspace", "overlay",
		     strcmp(argv[ARG_ACCESS], "rw") == 0 ? 0 : MS_RDONLY,
		     "lowerdir=lower,upperdir=" GUEST_VIEW_UPPER
		     ",workdir=work,userxattr",
		     e) < 0)
		return -1;
	return syncfs(upper) < 0 ? err_sys(e, "flush the disk")
				 : flush_often(e);
}

int view_main(char *const argv[])
{
	struct err e;

	if (make_view(argv, &e) == 0)
		return 0;
	dprintf(STDERR_FILENO, "%s\n", e.text);
	return 1;
}
