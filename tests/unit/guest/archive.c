#include "guest/services/archive.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "support/scratch.h"
#include "unit/unit.h"

/* Version 1, spelled out: snapshots hold it. Lengths are below 256. */
#define HEAD "airlock files\n\0\0\0\1"
#define ITEM(kind, len, body) kind "\0\0\0" len body
#define END(mode)                                                              \
	ITEM("\11", "\30", "\0\0" mode "\0\0\0\0\0\0\0\0" TIME "\0\0\0\7")
#define TIME "\0\0\0\0\0\0\1\0"
#define ROOT HEAD ITEM("\1", "\3", "\1.\0")
#define FOLDER(name) ITEM("\1", "\3", "\1" name "\0")
#define FOLDER_END END("\1\300")
#define FILE_OF_3(name)                                                        \
	ITEM("\2", "\12", "\1" name "\0\0\0\0\0\0\0\3")                        \
	ITEM("\7", "\12", "\0\0\0\0\0\0\0\1hi") END("\1\240")
#define WHOLE                                                                  \
	ROOT FOLDER("d") FILE_OF_3("f") FOLDER_END ITEM("\5", "\5", "\1ld/f")  \
		ITEM("\3", "\4", "\1s..") END("\1\377")                        \
			ITEM("\6", "\2", "\1x") FOLDER_END

struct scene {
	char *path;
	int outer, root;
	struct err e;
};

static int set_up(void **state)
{
	struct scene *s = *state = NEW(struct scene);

	s->path = scratch_new();
	s->outer = open(s->path, DIR_OPEN);
	assert_return_code(mkdirat(s->outer, "root", 0700), 0);
	s->root = openat(s->outer, "root", DIR_OPEN);
	return 0;
}

static int tear_down(void **state)
{
	struct scene *s = *state;

	closep(&s->outer);
	closep(&s->root);
	scratch_remove(&s->path);
	free(s);
	return 0;
}

static int restore(struct scene *s, struct slice archive)
{
	AUTO(closep) int in = memfd_create("archive", MFD_CLOEXEC);

	assert_return_code(fd_write_all(in, archive, &s->e), 0);
	assert_int_equal(lseek(in, 0, SEEK_SET), 0);
	return archive_restore(in, s->root, &s->e);
}

static bool exists(int dir, const char *path)
{
	return faccessat(dir, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

TEST(the_first_version_is_read)
{
	AUTO(buf_fini) struct buf text = buf_new(KIB);
	struct scene *s = *state;
	struct stat st;

	assert_return_code(file_write(s->root, "x", S(""), 0600, &s->e), 0);
	assert_return_code(restore(s, S(WHOLE)), 0);
	assert_return_code(file_read(s->root, "s/root/l", &text, &s->e), 0);
	assert_true(slice_eq(buf_slice(&text), S("\0hi")));
	assert_return_code(fstatat(s->root, "d/f", &st, 0), 0);
	assert_int_equal(st.st_mode, S_IFREG | 0640);
	assert_int_equal(st.st_nlink, 2);
	assert_int_equal(st.st_mtim.tv_sec, 256);
	assert_int_equal(st.st_mtim.tv_nsec, 7);
	assert_false(exists(s->root, "x"));
}

TEST(one_that_is_cut_anywhere_fails)
{
	struct scene *s = *state;

	for (size_t len = 0; len < S(WHOLE).len; len++) {
		assert_int_equal(restore(s, slice_head(S(WHOLE), len)), -1);
		assert_contains(s->e.text, "ends early");
	}
}

TEST(a_newer_one_is_refused_by_name)
{
	struct scene *s = *state;

	assert_int_equal(restore(s, S("airlock files\n\0\0\0\2")), -1);
	assert_contains(s->e.text, "has version 2, and this airlock reads 1");
}

TEST(nothing_leads_out_of_the_root)
{
	const struct slice refused[] = {
		S(ROOT ITEM("\6", "\5", "\4../o") FOLDER_END),
		S(ROOT ITEM("\1", "\4", "\2..\1") FOLDER_END FOLDER_END),
		S(ROOT ITEM("\5", "\6", "\1l../o") FOLDER_END),
		S(ROOT ITEM("\5", "\5", "\1ls/o") FOLDER_END),
	};
	struct scene *s = *state;

	assert_return_code(file_write(s->outer, "o", S(""), 0600, &s->e), 0);
	assert_return_code(symlinkat("..", s->root, "s"), 0);
	for (size_t i = 0; i < ARRAY_LEN(refused); i++)
		assert_int_equal(restore(s, refused[i]), -1);
	assert_return_code(restore(s, S(ROOT FOLDER("s") FILE_OF_3("f")
						FOLDER_END FOLDER_END)),
			   0);
	assert_true(exists(s->outer, "o") && exists(s->root, "s/f"));
	assert_false(exists(s->outer, "f") || exists(s->root, "l"));
}

TEST(folders_that_nest_too_deep_are_named)
{
	AUTO(closep) int out = memfd_create("archive", MFD_CLOEXEC);
	AUTO(buf_fini) struct buf path = buf_new(PATH_MAX);
	struct scene *s = *state;

	for (int depth = 1; depth <= ARCHIVE_DEPTH_MAX; depth++) {
		if (depth == ARCHIVE_DEPTH_MAX) {
			assert_return_code(
				archive_save(s->root, s->root, out, &s->e), 0);
			assert_int_equal(lseek(out, 0, SEEK_SET), 0);
			assert_return_code(archive_restore(out, s->root, &s->e),
					   0);
		}
		buf_str(&path, "d/");

		AUTO(freep) char *folder = slice_dup(buf_slice(&path));
		assert_return_code(mkdirat(s->root, folder, 0700), 0);
	}
	assert_int_equal(archive_save(s->root, s->root, out, &s->e), -1);
	assert_contains(s->e.text, "folders nest over 256 deep: /d/d/");
}

#define IN_SCENE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_SCENE(the_first_version_is_read),
		IN_SCENE(one_that_is_cut_anywhere_fails),
		IN_SCENE(a_newer_one_is_refused_by_name),
		IN_SCENE(nothing_leads_out_of_the_root),
		IN_SCENE(folders_that_nest_too_deep_are_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
