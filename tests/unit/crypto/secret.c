#include "crypto/secret.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "unit/unit.h"

TEST(equals_only_the_same_bytes)
{
	static const struct slice others[] = {
		S_INIT(""),	  S_INIT("a"),	  S_INIT("a\0"),
		S_INIT("a\0b\0"), S_INIT("A\0b"), S_INIT("a\0c"),
	};
	AUTO(secret_freep) struct secret *s = secret_new(S("a\0b"));

	assert_true(secret_equal(s, S("a\0b")));
	assert_true(slice_eq(secret_expose(s), S("a\0b")));
	for (size_t i = 0; i < ARRAY_LEN(others); i++)
		assert_false(secret_equal(s, others[i]));
}

TEST(may_be_empty)
{
	AUTO(secret_freep) struct secret *s = secret_new(slice_of(NULL, 0));

	assert_true(secret_equal(s, S("")));
	assert_false(secret_equal(s, S("\0")));
}

TEST(a_forked_child_sees_zeroes)
{
	AUTO(secret_freep) struct secret *s = secret_new(S("key"));
	int status = -1;
	pid_t child = fork();

	if (child == 0)
		_exit(secret_equal(s, S("\0\0\0")) ? 0 : 1);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	assert_true(secret_equal(s, S("key")));
}

/* The VmFlags line of the mapping that holds p, for the caller to free. */
static char *flags_of(const void *p)
{
	AUTO(buf_fini) struct buf maps = buf_new(4 * MIB);
	bool inside = false;
	struct err e;

	assert_int_equal(file_read(AT_FDCWD, "/proc/self/smaps", &maps, &e), 0);
	for (struct slice rest = buf_slice(&maps); rest.len > 0;) {
		AUTO(freep) char *line = slice_dup(slice_cut(&rest, '\n'));
		char *next = NULL;
		uintptr_t start = strtoul(line, &next, 16);

		if (*next == '-')
			inside = start <= (uintptr_t)p &&
				 (uintptr_t)p < strtoul(next + 1, NULL, 16);
		else if (inside && slice_starts(slice_str(line), S("VmFlags:")))
			return TAKE(line);
	}
	return xstrdup("");
}

TEST(is_left_out_of_core_dumps)
{
	AUTO(secret_freep) struct secret *s = secret_new(S("key"));
	AUTO(freep) char *flags = flags_of(secret_expose(s).ptr);

	assert_contains(flags, " dd ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(equals_only_the_same_bytes),
		cmocka_unit_test(may_be_empty),
		cmocka_unit_test(a_forked_child_sees_zeroes),
		cmocka_unit_test(is_left_out_of_core_dumps),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
