#include <sys/socket.h>

#include <dirent.h>
#include <fcntl.h>
#include <linux/vm_sockets.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "init/init.h"

#define PORT_TRIES 20000 /* half a millisecond apart */

static void rest(void)
{
	nanosleep(&(struct timespec){.tv_nsec = 500000}, NULL);
}

/* Returns it or -1. Its name has the number of its device. */
static int try_port(void)
{
	DIR *list = opendir("/dev");
	const struct dirent *entry = NULL;

	if (list == NULL)
		return -1;
	while ((entry = readdir(list)) != NULL &&
	       !slice_starts(slice_str(entry->d_name), S("vport")))
		continue;
	int fd = entry == NULL ? -1
			       : openat(dirfd(list), entry->d_name,
					O_RDWR | O_CLOEXEC);
	closedir(list);
	return fd;
}

/* The driver learns of its port a moment after it has found the device. */
static int open_port(struct err *e)
{
	for (int i = 0; i < PORT_TRIES; i++) {
		int fd = try_port();

		if (fd >= 0)
			return fd;
		rest();
	}
	return err_set(
		e, ERR_NOT_FOUND,
		"no virtio-serial port: the kernel needs virtio_mmio and virtio_console");
}

static int open_vsock(struct err *e)
{
	AUTO(closep) int fd = socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC, 0);
	const struct sockaddr_vm host = {.svm_family = AF_VSOCK,
					 .svm_cid = VMADDR_CID_HOST,
					 .svm_port = BOOT_VSOCK_PORT};
	/* The host has a deadline of its own. */
	const struct timeval patience = {.tv_sec = 600};

	if (fd < 0 ||
	    setsockopt(fd, AF_VSOCK, SO_VM_SOCKETS_CONNECT_TIMEOUT, &patience,
		       sizeof(patience)) < 0 ||
	    connect(fd, (const struct sockaddr *)&host, sizeof(host)) < 0)
		return err_sys(e, "connect to the host over vsock");
	return TAKE_FD(fd);
}

int transport_open(enum vm_transport transport, struct err *e)
{
	return transport == VM_VSOCK ? open_vsock(e) : open_port(e);
}

static bool read_whole(int fd, void *out, size_t size)
{
	for (size_t got = 0; got < size;) {
		ssize_t n = read(fd, (char *)out + got, size - got);

		if (n <= 0)
			return false;
		got += (size_t)n;
	}
	return true;
}

int transport_await_start(enum vm_transport transport, int *stream,
			  struct boot_start *out, struct err *e)
{
	if (fd_write_all(*stream, S(BOOT_READY), e) < 0)
		return -1;
	/* The host has a deadline of its own. */
	while (!read_whole(*stream, out, sizeof(*out))) {
		if (transport != VM_VSOCK)
			return err_set(e, ERR_FAILED, "the host has hung up");
		closep(stream);
		while ((*stream = open_vsock(e)) < 0)
			rest();
	}
	return 0;
}
