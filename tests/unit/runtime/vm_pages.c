#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "runtime/vm/pages.h"
#include "unit/unit.h"

#define PAGE ((size_t)getpagesize())
#define PAGES 1500
#define SIZE (PAGES * PAGE)

/* A page's first byte. */
static void put(int fd, size_t page, char c)
{
	assert_int_equal(pwrite(fd, &c, 1, (off_t)(page * PAGE)), 1);
}

static char get(int fd, size_t page)
{
	char c = 0;

	assert_int_equal(pread(fd, &c, 1, (off_t)(page * PAGE)), 1);
	return c;
}

static int new_file(void)
{
	int fd = memfd_create("memory", MFD_CLOEXEC);

	assert_int_equal(ftruncate(fd, (off_t)SIZE), 0);
	return fd;
}

static int save(const void *memory, int file, bool blank)
{
	AUTO(closep) int self = open("/proc/self", O_PATH | O_CLOEXEC);
	struct err e;

	return pages_save(self, (uintptr_t)memory, SIZE, file, blank, &e);
}

TEST(only_what_was_written_is_saved)
{
	AUTO(closep) int base = new_file();
	AUTO(closep) int out = new_file();

	for (size_t i = 0; i < PAGES; i++) {
		put(base, i, 'b');
		put(out, i, '-');
	}
	char *memory =
		mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE, base, 0);
	assert_int_equal(memory[3 * PAGE], 'b');
	memory[0] = memory[511 * PAGE] = memory[512 * PAGE] = 'w';
	memory[(PAGES - 1) * PAGE] = 0;

	assert_int_equal(save(memory, out, false), 0);
	for (size_t i = 0; i < PAGES - 1; i++)
		assert_int_equal(get(out, i),
				 i == 0 || i == 511 || i == 512 ? 'w' : '-');
	assert_int_equal(get(out, PAGES - 1), 0);
	munmap(memory, SIZE);
}

TEST(zeroes_over_nothing_stay_holes)
{
	AUTO(closep) int out = new_file();
	char *memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	struct stat st;

	memory[5 * PAGE] = memory[6 * PAGE] = memory[8 * PAGE] = 'w';
	assert_int_equal(save(memory, out, true), 0);
	assert_int_equal(fstat(out, &st), 0);
	assert_true((size_t)st.st_blocks * 512 < SIZE / 2);
	for (size_t i = 0; i < PAGES; i++)
		assert_int_equal(get(out, i), memory[i * PAGE]);
	munmap(memory, SIZE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_what_was_written_is_saved),
		cmocka_unit_test(zeroes_over_nothing_stay_holes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
