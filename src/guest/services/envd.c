/* The file services as E2B has them, made from our own. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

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
	return serve_remove((char *[]){path, "1", NULL}, e);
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
