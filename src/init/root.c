#include <errno.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "init/init.h"

#define LOWER "/template"
#define DISK "/disk"
#define UPPER DISK "/upper"
#define WORK DISK "/work"
#define ROOT "/overlay"
#define WARM_BYTES_MOST (4 * MIB) /* of a file */
#define INERT (MS_NOSUID | MS_NODEV | MS_NOEXEC)

/* In the new root, where the template's links can lead nowhere else. */
static const struct {
	const char *path, *type;
	unsigned long flags;
	const char *options;
} mounts[] = {
	{"/proc", "proc", INERT, NULL},
	{"/sys", "sysfs", INERT, NULL},
	{"/sys/fs/cgroup", "cgroup2", INERT, NULL},
	{"/dev", "devtmpfs", MS_NOSUID, NULL},
	{"/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC,
	 "ptmxmode=0666,mode=0600,max=512"},
	{"/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777"},
};

static const struct {
	const char *path, *target;
} links[] = {
	{"/dev/fd", "/proc/self/fd"},
	{"/dev/stdin", "/proc/self/fd/0"},
	{"/dev/stdout", "/proc/self/fd/1"},
	{"/dev/stderr", "/proc/self/fd/2"},
};

/* What most first commands read, and where the guest first writes. */
static const char *const usual_files[] = {
	"/etc/passwd",
	"/etc/group",
	"/etc/ld.so.cache",
	"/bin/sh",
	"/bin/bash",
	"/lib64/ld-linux-x86-64.so.2",
	"/lib/x86_64-linux-gnu/libc.so.6",
	"/lib/ld-musl-x86_64.so.1",
};
static const char *const usual_folders[] = {"/etc/airlock", "/etc/ssl/certs"};

/*
 * An overlay makes a few files as it is mounted, and a disk from a snapshot may
 * have no inode left. So these are kept back, and given up for that moment.
 */
static const char *const spares[] = {DISK "/0", DISK "/1", DISK "/2",
				     DISK "/3"};

static int mount_overlay(struct err *e)
{
	/* The disk's tables of inodes are holes, which need no zeroing. */
	if (mount_at(LOWER, BOOT_ROOT_DEVICE, "ext4", MS_RDONLY, NULL, e) < 0 ||
	    mount_at(DISK, BOOT_DISK_DEVICE, "ext4", MS_NOATIME,
		     "noinit_itable,no_prefetch_block_bitmaps,nobarrier",
		     e) < 0)
		return -1;
	/* A disk from a snapshot has them. */
	if ((mkdir(UPPER, 0755) < 0 && errno != EEXIST) ||
	    (mkdir(WORK, 0700) < 0 && errno != EEXIST))
		return err_sys(e, "make folders on the disk");
	for (size_t i = 0; i < ARRAY_LEN(spares); i++)
		unlink(spares[i]);
	if (mount_at(ROOT, "airlock", "overlay", 0,
		     "lowerdir=" LOWER ",upperdir=" UPPER ",workdir=" WORK
		     ",userxattr",
		     e) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_LEN(spares); i++)
		mknod(spares[i], S_IFREG, 0);
	return 0;
}

static int furnish(struct err *e)
{
	for (size_t i = 0; i < ARRAY_LEN(mounts); i++)
		if (mount_at(mounts[i].path, mounts[i].type, mounts[i].type,
			     mounts[i].flags, mounts[i].options, e) < 0)
			return -1;
	for (size_t i = 0; i < ARRAY_LEN(links); i++)
		if (symlink(links[i].target, links[i].path) < 0)
			return err_sys(e, "make %s", links[i].path);
	return 0;
}

int root_enter(struct err *e)
{
	if (mount_overlay(e) < 0)
		return -1;
	AUTO(closep)
	int upper = (int)syscall(SYS_open_tree, AT_FDCWD, UPPER,
				 OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
	if (upper < 0)
		return err_sys(e, "open " UPPER);
	/* An initramfs cannot be unmounted, only covered. */
	if (chdir(ROOT) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 ||
	    chroot(".") < 0 || chdir("/") < 0)
		return err_sys(e, "enter the template");
	return furnish(e) < 0 ? -1 : TAKE_FD(upper);
}

static void read_ahead(const char *path)
{
	static char room[64 * KIB];
	struct stat st;

	if (stat(path, &st) < 0 || !S_ISREG(st.st_mode))
		return;
	AUTO(closep) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	for (size_t done = 0; done < WARM_BYTES_MOST; done += sizeof(room))
		if (read(fd, room, sizeof(room)) != sizeof(room))
			break;
}

void root_warm(void)
{
	for (size_t i = 0; i < ARRAY_LEN(usual_files); i++)
		read_ahead(usual_files[i]);
	/* A file with no name has the overlay copy the folder up. */
	for (size_t i = 0; i < ARRAY_LEN(usual_folders); i++)
		closep(&(int){open(usual_folders[i],
				   O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600)});
}
