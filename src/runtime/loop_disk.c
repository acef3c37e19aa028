#include "runtime/loop_disk.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/loop.h>
#include <linux/mount.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "runtime/vm/disk.h"

#define DEVICE_SIZE sizeof("/dev/loop2147483647")
#define TRIES 64

static int attach(int control, int file, char path[static DEVICE_SIZE],
		  struct err *e)
{
	/* Without direct I/O, the host would cache every page twice. */
	struct loop_config config = {
		.fd = (unsigned)file,
		.info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO,
	};

	for (int i = 0; i < TRIES; i++) {
		int number = ioctl(control, LOOP_CTL_GET_FREE);

		if (number < 0)
			break;
		snprintf(path, DEVICE_SIZE, "/dev/loop%d", number);

		AUTO(closep) int device = open(path, O_RDWR | O_CLOEXEC);
		if (device >= 0 && ioctl(device, LOOP_CONFIGURE, &config) == 0)
			return TAKE_FD(device);
		if (errno != EBUSY) /* which says that another came first */
			break;
	}
	return err_sys(e, "set up a loop device");
}

static int mount_device(const char *path, struct err *e)
{
	static const char *const flags[] = {"discard", "nobarrier",
					    "noinit_itable"};
	AUTO(closep) int fs = (int)syscall(SYS_fsopen, "ext4", FSOPEN_CLOEXEC);
	long result = fs < 0 ? -1
			     : syscall(SYS_fsconfig, fs, FSCONFIG_SET_STRING,
				       "source", path, 0);

	for (size_t i = 0; result == 0 && i < ARRAY_LEN(flags); i++)
		result = syscall(SYS_fsconfig, fs, FSCONFIG_SET_FLAG, flags[i],
				 NULL, 0);
	if (result == 0)
		result = syscall(SYS_fsconfig, fs, FSCONFIG_CMD_CREATE, NULL,
				 NULL, 0);
	if (result == 0)
		result = syscall(SYS_fsmount, fs, FSMOUNT_CLOEXEC,
				 MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
	return result < 0 ? err_sys(e, "mount %s", path) : (int)result;
}

int loop_disk_mount(int folder, uint64_t room_bytes, struct err *e)
{
	AUTO(closep)
	int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
	char path[DEVICE_SIZE];

	if (control < 0)
		return err_sys(e, "/dev/loop-control");

	AUTO(closep) int file = disk_make(folder, disk_size_for(room_bytes), e);
	unlinkat(folder, DISK_FILE, 0);

	AUTO(closep)
	int device = file < 0 ? -1 : attach(control, file, path, e);
	return device < 0 ? -1 : mount_device(path, e);
}
