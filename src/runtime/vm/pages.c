/* The map is described in Documentation/admin-guide/mm/pagemap.rst. */
#include "runtime/vm/pages.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"

#define PAGE_PRESENT ((uint64_t)1 << 63)
#define PAGE_SWAPPED ((uint64_t)1 << 62)
#define PAGE_OF_FILE ((uint64_t)1 << 61)

#define BATCH_PAGES 512

struct copy {
	int map, memory, file;
	uint64_t address;
	size_t page; /* its size */
	bool blank;
	uint8_t *room; /* for a batch */
};

static void copy_fini(struct copy *c)
{
	closep(&c->map);
	closep(&c->memory);
	free(c->room);
}

static int read_at(int fd, void *out, size_t size, uint64_t at, struct err *e)
{
	errno = EFAULT; /* should it be short */
	if (pread(fd, out, size, (off_t)at) != (ssize_t)size)
		return err_sys(e, "read the memory");
	return 0;
}

static int write_at(int fd, struct slice s, uint64_t at, struct err *e)
{
	if (lseek(fd, (off_t)at, SEEK_SET) < 0)
		return err_sys(e, "write the memory");
	return fd_write_all(fd, s, e) < 0 ? err_wrap(e, "the memory") : 0;
}

static bool is_written(uint64_t entry)
{
	return entry & (PAGE_PRESENT | PAGE_SWAPPED) && !(entry & PAGE_OF_FILE);
}

static bool is_zero(const uint8_t *bytes, size_t size)
{
	return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

static int copy_run(struct copy *c, uint64_t offset, size_t size, struct err *e)
{
	if (read_at(c->memory, c->room, size, c->address + offset, e) < 0)
		return -1;
	for (size_t start = 0, end = 0; start < size; start = end += c->page) {
		while (end < size &&
		       !(c->blank && is_zero(c->room + end, c->page)))
			end += c->page;
		if (end > start &&
		    write_at(c->file, slice_of(c->room + start, end - start),
			     offset + start, e) < 0)
			return -1;
	}
	return 0;
}

static int copy_batch(struct copy *c, uint64_t offset, size_t count,
		      struct err *e)
{
	uint64_t entries[BATCH_PAGES];

	if (read_at(c->map, entries, count * sizeof(entries[0]),
		    (c->address + offset) / c->page * sizeof(entries[0]),
		    e) < 0)
		return -1;
	for (size_t start = 0, end = 0; start < count; start = ++end) {
		while (end < count && is_written(entries[end]))
			end++;
		if (end > start && copy_run(c, offset + start * c->page,
					    (end - start) * c->page, e) < 0)
			return -1;
	}
	return 0;
}

int pages_save(int process, uint64_t address, uint64_t size_bytes, int file,
	       bool blank, struct err *e)
{
	AUTO(copy_fini)
	struct copy c = {
		.map = openat(process, "pagemap", O_RDONLY | O_CLOEXEC),
		.memory = openat(process, "mem", O_RDONLY | O_CLOEXEC),
		.file = file,
		.address = address,
		.page = (size_t)getpagesize(),
		.blank = blank,
	};
	size_t batch = BATCH_PAGES * c.page;

	if (c.map < 0 || c.memory < 0)
		return err_sys(
			e,
			"open the memory, which needs kernel.yama.ptrace_scope below 3");
	c.room = xmalloc(batch);
	for (uint64_t at = 0; at < size_bytes; at += batch)
		if (copy_batch(&c, at, MIN(size_bytes - at, batch) / c.page,
			       e) < 0)
			return -1;
	return 0;
}
