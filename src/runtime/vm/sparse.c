#include "runtime/vm/sparse.h"

#include <errno.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <unistd.h>

static int copy_range(int from, int to, off_t at, off_t end)
{
	if (lseek(to, at, SEEK_SET) < 0)
		return -1;
	while (at < end) {
		errno = ENODATA; /* should it have shrunk */
		if (sendfile(to, from, &at, (size_t)(end - at)) <= 0)
			return -1;
	}
	return 0;
}

static int copy_all_but_holes(int from, int to, off_t size)
{
	for (off_t at = 0, end; at < size; at = end) {
		at = lseek(from, at, SEEK_DATA);
		if (at < 0)
			return errno == ENXIO ? 0 : -1;
		end = lseek(from, at, SEEK_HOLE);
		if (end < 0 || copy_range(from, to, at, MIN(end, size)) < 0)
			return -1;
	}
	return 0;
}

int sparse_copy(int from, int to, uint64_t size_bytes)
{
	if (ioctl(to, FICLONE, from) < 0 &&
	    copy_all_but_holes(from, to, (off_t)size_bytes) < 0)
		return -1;
	return ftruncate(to, (off_t)size_bytes);
}
