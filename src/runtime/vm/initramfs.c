/* The format is Documentation/driver-api/early-userspace/buffer-format.rst. */
#include "runtime/vm/initramfs.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/spawn.h"

#define ALIGNMENT 4

static int align(int out, struct err *e)
{
	off_t at = lseek(out, 0, SEEK_CUR);

	if (at < 0)
		return err_sys(e, "seek");
	return fd_write_all(
		out, slice_of("\0\0\0", (size_t)(-at & (ALIGNMENT - 1))), e);
}

static int put_header(int out, const char *name, mode_t mode, off_t size,
		      struct err *e)
{
	/* Inode, mode, owner, group, links, time, size, devices, name, sum. */
	const uint32_t fields[13] = {
		[1] = mode,
		[4] = 1,
		[6] = (uint32_t)size,
		[11] = (uint32_t)strlen(name) + 1,
	};
	char room[256];
	struct buf header = buf_over(room, sizeof(room));

	buf_str(&header, "070701");
	for (size_t i = 0; i < ARRAY_LEN(fields); i++)
		buf_printf(&header, "%08x", fields[i]);
	buf_put(&header, slice_of(name, strlen(name) + 1));
	REQUIRE(!header.bad);
	if (align(out, e) < 0 || fd_write_all(out, buf_slice(&header), e) < 0)
		return -1;
	return align(out, e);
}

/* With a NULL name, the file is an archive, and is added as it is. */
static int put_file(int out, const char *name, int file, struct err *e)
{
	struct stat st;

	if (fstat(file, &st) < 0)
		return err_sys(e, "measure a file");
	if (name != NULL &&
	    put_header(out, name, S_IFREG | 0755, st.st_size, e) < 0)
		return -1;
	for (off_t at = 0; at < st.st_size;)
		if (sendfile(out, file, &at, (size_t)(st.st_size - at)) <= 0)
			return err_sys(e, "copy a file");
	return 0;
}

static int put_init(int out, struct err *e)
{
	char path[PATH_MAX];

	if (spawn_find("airlock-init", path, e) < 0)
		return -1;
	AUTO(closep) int init = open(path, O_RDONLY | O_CLOEXEC);
	return init < 0 ? err_sys(e, "%s", path)
			: put_file(out, BOOT_INIT, init, e);
}

static int put_settings(int out, const struct boot_settings *settings,
			struct err *e)
{
	if (put_header(out, BOOT_SETTINGS, S_IFREG | 0600, sizeof(*settings),
		       e) < 0)
		return -1;
	return fd_write_all(out, slice_of(settings, sizeof(*settings)), e);
}

int initramfs_make(int folder, int modules, int guest,
		   const struct boot_settings *settings, struct err *e)
{
	AUTO(closep)
	int out = openat(folder, INITRAMFS_FILE,
			 O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (out < 0)
		return err_sys(e, "make the initramfs");
	if (put_file(out, NULL, modules, e) < 0 || put_init(out, e) < 0 ||
	    (guest >= 0 && put_file(out, BOOT_GUEST, guest, e) < 0) ||
	    put_settings(out, settings, e) < 0 ||
	    put_header(out, "TRAILER!!!", 0, 0, e) < 0)
		return err_wrap(e, "write the initramfs");
	return TAKE_FD(out);
}
