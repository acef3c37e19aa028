#include "guest/machine.h"

#include <sys/mount.h>
#include <sys/socket.h>

#include <errno.h>
#include <linux/random.h>
#include <linux/vm_sockets.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/text.h"
#include "guest/freezer.h"
#include "guest/hold.h"
#include "guest/probe.h"
#include "guest/service.h"

/* From linux/fs.h, which older C libraries cannot have beside sys/mount.h. */
#ifndef FIFREEZE
#define FIFREEZE _IOWR('X', 119, int)
#define FITHAW _IOWR('X', 120, int)
#endif

#define URANDOM makedev(1, 9)
#define NS_PER_S 1000000000u
#define RETRY_US 2000
#define RETRIES_MAX 300000 /* the host has a shorter deadline of its own */
#define ID_LEN 16
#define BOOT_ID "/proc/sys/kernel/random/boot_id"
#define NEW_BOOT_ID "/dev/.boot_id"

static enum {
	SHARED_KERNEL,
	OVER_PORT,
	OVER_VSOCK
} kind;
static struct sockaddr_vm host;
static int port = -1;

/* From machine_quiesce() on. */
static int frozen_disk = -1, generator = -1;
static bool holding;

void machine_init(int stream)
{
	socklen_t len = sizeof(host);

	if (getpeername(stream, (struct sockaddr *)&host, &len) == 0) {
		kind = host.svm_family == AF_VSOCK ? OVER_VSOCK : SHARED_KERNEL;
	} else if (errno == ENOTSOCK) {
		kind = OVER_PORT;
		port = fcntl(stream, F_DUPFD_CLOEXEC, SERVICE_UPPER_FD + 1);
	}
}

/* Before the capture, since a copy that cannot be reseeded must not run. */
static int open_generator(struct err *e)
{
	AUTO(closep)
	int fd = open("/dev/urandom", O_WRONLY | O_NONBLOCK | O_CLOEXEC);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return err_sys(e, "/dev/urandom");
	if (!S_ISCHR(st.st_mode) || st.st_rdev != URANDOM)
		return err_set(e, ERR_FAILED, "/dev/urandom has been replaced");
	generator = TAKE_FD(fd);
	return 0;
}

/* It has no journal, so only then is its image a whole file system. */
static int freeze_disk(struct err *e)
{
	AUTO(closep) int disk = openat(SERVICE_UPPER_FD, ".", DIR_OPEN);

	if (disk < 0 || ioctl(disk, FIFREEZE, 0) < 0)
		return err_sys(e, "freeze the disk");
	frozen_disk = TAKE_FD(disk);
	return 0;
}

int machine_quiesce(struct err *e)
{
	if (kind == SHARED_KERNEL) {
		holding = hold_take(e) == 0;
		return holding ? 0 : -1;
	}
	if (freezer_freeze(e) < 0)
		return err_wrap(e, "freeze the processes");
	return open_generator(e) < 0 ? -1 : freeze_disk(e);
}

int machine_resume(struct slice seed, struct err *e)
{
	AUTO(closep) int disk = TAKE_FD(frozen_disk);
	AUTO(closep) int pool = TAKE_FD(generator);

	if (disk >= 0 && ioctl(disk, FITHAW, 0) < 0)
		return err_sys(e, "thaw the disk");
	/* Writing alone would change nothing until the next reseeding. */
	if (pool >= 0 && (write(pool, seed.ptr, seed.len) < 0 ||
			  ioctl(pool, RNDRESEEDCRNG) < 0))
		return err_sys(e, "reseed the random numbers");
	return 0;
}

void machine_thaw(void)
{
	if (TAKE_LEAVING(holding, false))
		hold_release();
	freezer_thaw();
	if (kind != SHARED_KERNEL)
		probe_connections();
}

static int call_host(void)
{
	AUTO(closep) int fd = socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC, 0);
	/* We may be frozen meanwhile, for any time, while our clock runs on. */
	const struct timeval patience = {.tv_sec = 1000000000};

	if (fd < 0 ||
	    setsockopt(fd, AF_VSOCK, SO_VM_SOCKETS_CONNECT_TIMEOUT, &patience,
		       sizeof(patience)) < 0 ||
	    connect(fd, (struct sockaddr *)&host, sizeof(host)) < 0)
		return -1;
	return TAKE_FD(fd);
}

int machine_reconnect(void)
{
	/* A port reads as ended for as long as the host's side is closed. */
	if (kind == OVER_PORT) {
		usleep(RETRY_US);
		return fcntl(port, F_DUPFD_CLOEXEC, 0);
	}
	for (int i = 0; kind == OVER_VSOCK && i < RETRIES_MAX; i++) {
		int fd = call_host();

		if (fd >= 0)
			return fd;
		usleep(RETRY_US);
	}
	return -1;
}

int machine_set_clock(uint64_t unix_ns, struct err *e)
{
	struct timespec now = {(time_t)(unix_ns / NS_PER_S),
			       (long)(unix_ns % NS_PER_S)};

	if (kind != SHARED_KERNEL && clock_settime(CLOCK_REALTIME, &now) < 0)
		return err_sys(e, "set the clock");
	return 0;
}

/* One that is missing or empty is for the sandbox itself to make. */
static void replace_id(const char *path, struct slice line)
{
	AUTO(closep)
	int fd = -1;
	struct stat st;
	struct err ignored;

	if (lstat(path, &st) < 0 || !S_ISREG(st.st_mode) || st.st_size == 0)
		return;
	/* It is usually read-only, and we may have no more than its owner. */
	bool unlocked = !(st.st_mode & S_IWUSR) &&
			chmod(path, st.st_mode | S_IWUSR) == 0;
	fd = open(path, O_WRONLY | O_TRUNC | O_NONBLOCK | O_CLOEXEC);
	if (unlocked)
		chmod(path, st.st_mode);
	if (fd >= 0 && fd_write_all(fd, line, &ignored) < 0)
		unlink(path);
}

/* The kernel never changes its own, so it is covered. */
static void renew_boot_id(void)
{
	AUTO(buf_fini) struct buf uuid = buf_new(KIB);
	struct err ignored;

	if (file_read(AT_FDCWD, "/proc/sys/kernel/random/uuid", &uuid,
		      &ignored) < 0)
		return;
	/* If it is covered already, that file is now written anew. */
	if (file_write(AT_FDCWD, BOOT_ID, buf_slice(&uuid), 0444, &ignored) <
		    0 &&
	    file_write(AT_FDCWD, NEW_BOOT_ID, buf_slice(&uuid), 0444,
		       &ignored) == 0) {
		mount(NEW_BOOT_ID, BOOT_ID, NULL, MS_BIND, NULL);
		unlink(NEW_BOOT_ID);
	}
}

void machine_renew(void)
{
	uint8_t id[ID_LEN], room[2 * ID_LEN + 1];
	struct buf line = buf_over(room, sizeof(room));

	REQUIRE(getrandom(id, sizeof(id), 0) == sizeof(id));
	text_hex(&line, slice_of(id, sizeof(id)));
	buf_u8(&line, '\n');
	replace_id("/etc/machine-id", buf_slice(&line));
	replace_id("/var/lib/dbus/machine-id", buf_slice(&line));
	if (kind != SHARED_KERNEL)
		renew_boot_id();
}
