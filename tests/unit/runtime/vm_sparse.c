#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "runtime/vm/sparse.h"
#include "unit/unit.h"

#define SIZE ((off_t)1 << 30)

TEST(holes_stay_holes_and_nothing_passes_the_size)
{
	AUTO(closep) int from = memfd_create("from", MFD_CLOEXEC);
	AUTO(closep) int to = memfd_create("to", MFD_CLOEXEC);
	char text[8] = "";
	struct stat st;

	assert_int_equal(pwrite(from, "middle", 6, SIZE / 2), 6);
	assert_int_equal(pwrite(from, "endover", 7, SIZE - 3), 7);
	assert_int_equal(pwrite(from, "beyond", 6, 2 * SIZE), 6);
	assert_int_equal(sparse_copy(from, to, SIZE), 0);

	assert_int_equal(fstat(to, &st), 0);
	assert_int_equal(st.st_size, SIZE);
	assert_true(st.st_blocks * 512 < SIZE / 100);
	assert_int_equal(pread(to, text, 7, SIZE - 3), 3);
	assert_string_equal(text, "end");
	assert_int_equal(pread(to, text, 7, SIZE / 2), 7);
	assert_string_equal(text, "middle");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(holes_stay_holes_and_nothing_passes_the_size),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
