/* The file services as E2B has them, made from our own. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/statvfs.h>

#include "base/fd.h"
#include "guest/services/call.h"
#include "guest/services/details.h"
#include "guest/services/path.h"

int serve_envd_stat(char *const *args, struct err *e)
{
	char path[PATH_MAX];

	if (path_clean(args[0], path, e) < 0)
		return -1;
	return details_find_and_say(path, e);
}

static int say_listed(UNUSED void *arg, const char *path, const struct stat *st,
		      UNUSED struct err *e)
{
	details_say(path, st);
	return 0;
}

int serve_envd_list(char *const *args, struct err *e)
{
	char path[PATH_MAX];

	if (path_clean(args[0], path, e) < 0)
		return -1;
	return list_folder(path, call_number(args[1]), say_listed, NULL, e);
}

int serve_envd_read(char *const *args, struct err *e)
{
	uint64_t first = call_number(args[1]), count = call_number(args[2]);
	char path[PATH_MAX], offset[sizeof("18446744073709551615")];
	struct stat st;

	if (path_clean(args[0], path, e) < 0)
		return -1;
	if (stat(path, &st) < 0)
		return err_sys(e, "%s", path);

	uint64_t size = (uint64_t)st.st_size;
	if (strcmp(args[1], "end") == 0)
		first = size - MIN(count, size);
	snprintf(offset, sizeof(offset), "%" PRIu64, first);
	call_say_size(size);
	return serve_read((char *[]){path, offset, args[2], NULL}, e);
}

int serve_envd_mkdir(char *const *args, struct err *e)
{
	char path[PATH_MAX];
	struct stat st;

	if (path_clean(args[0], path, e) < 0)
		return -1;
	if (stat(path, &st) == 0) {
		errno = S_ISDIR(st.st_mode) ? EEXIST : ENOTDIR;
		return err_sys(e, "make the folder %s", path);
	}
	if (path_make_folders(path, e) < 0)
		return -1;
	return details_find_and_say(path, e);
}

int serve_envd_remove(char *const *args, struct err *e)
{
	char path[PATH_MAX];
	struct stat st;

	if (path_clean(args[0], path, e) < 0)
		return -1;
	if (lstat(path, &st) < 0 && errno == ENOENT)
		return 0;
	return serve_remove((char *[]){path, (char[]){"1"}, NULL}, e);
}

int serve_envd_rename(char *const *args, struct err *e)
{
	char from[PATH_MAX], to[PATH_MAX], folder[PATH_MAX];
	struct stat st;

	if (path_clean(args[0], from, e) < 0 || path_clean(args[1], to, e) < 0)
		return -1;
	if (lstat(from, &st) < 0)
		return err_sys(e, "%s", from);
	path_parent(to, folder);
	if (path_make_folders(folder, e) < 0 ||
	    serve_rename((char *[]){from, to, NULL}, e) < 0)
		return -1;
	return details_find_and_say(to, e);
}

/* 0 if the kernel does not say. */
static uint64_t cached_bytes(void)
{
	AUTO(buf_fini) struct buf text = buf_new(64 * KIB);
	uint64_t kib = 0;
	struct err e;

	if (file_read(AT_FDCWD, "/proc/meminfo", &text, &e) < 0)
		return 0;
	for (struct slice rest = buf_slice(&text); rest.len > 0;) {
		struct slice line = slice_cut(&rest, '\n');

		if (slice_eq(slice_cut(&line, ':'), S("Cached")) &&
		    slice_to_u64(slice_trim(slice_cut(&line, 'k')),
				 UINT64_MAX / KIB, &kib))
			break;
	}
	return kib * KIB;
}

int serve_envd_usage(UNUSED char *const *args, struct err *e)
{
	struct statvfs fs;

	if (statvfs(".", &fs) < 0)
		return err_sys(e, "measure the file system");
	call_say_size((fs.f_blocks - fs.f_bfree) * fs.f_frsize);
	call_say_size(fs.f_blocks * fs.f_frsize);
	call_say_size(cached_bytes());
	return 0;
}
