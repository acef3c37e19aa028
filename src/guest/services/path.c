#include "guest/services/path.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buf.h"

static void put_parts(struct buf *out, struct slice path)
{
	while (path.len > 0) {
		struct slice part = slice_cut(&path, '/');

		if (part.len > 0 && !slice_eq(part, S("."))) {
			buf_u8(out, '/');
			buf_put(out, part);
		}
	}
}

int path_child(const char *folder, const char *name, char out[static PATH_MAX],
	       struct err *e)
{
	struct buf path = buf_over(out, PATH_MAX);

	put_parts(&path, slice_str(folder));
	put_parts(&path, slice_str(name));
	if (buf_len(&path) == 0)
		buf_u8(&path, '/');
	buf_u8(&path, '\0');
	return path.bad ? err_set(e, ERR_INVALID, "a path is too long") : 0;
}

int path_absolute(const char *path, char out[static PATH_MAX], struct err *e)
{
	char here[PATH_MAX] = "";

	if (path[0] != '/' && getcwd(here, sizeof(here)) == NULL)
		return err_sys(e, "find the working folder");
	if (path[0] == '~' && (path[1] == '/' || path[1] == '\0'))
		path++;
	return path_child(here, path, out, e);
}

int path_clean(const char *path, char out[static PATH_MAX], struct err *e)
{
	char whole[PATH_MAX];
	size_t len = 0;

	if (path[0] == '/')
		return path_absolute(path, out, e);
	if (path_absolute(path, whole, e) < 0)
		return -1;
	for (struct slice rest = slice_str(whole + 1); rest.len > 0;) {
		struct slice part = slice_cut(&rest, '/');

		if (!slice_eq(part, S(".."))) {
			out[len++] = '/';
			memcpy(out + len, part.ptr, part.len);
			len += part.len;
			continue;
		}
		while (len > 0 && out[--len] != '/')
			;
	}
	out[0] = '/';
	out[MAX(len, 1)] = '\0';
	return 0;
}

void path_parent(const char *path, char out[static PATH_MAX])
{
	int len = (int)(strrchr(path, '/') - path);

	snprintf(out, PATH_MAX, "%.*s", MAX(len, 1), path);
}

const char *path_beneath(const char *folder, const char *path)
{
	size_t len = strcmp(folder, "/") == 0 ? 0 : strlen(folder);

	if (strncmp(folder, path, len) != 0)
		return NULL;
	if (path[len] == '/')
		return path + len + 1;
	return path[len] == '\0' ? path + len : NULL;
}

static int make_folder(const char *path, struct err *e)
{
	struct stat st;

	if (mkdir(path, 0777) == 0)
		return 0;
	err_fill_sys(e, "make the folder %s", path);
	return stat(path, &st) == 0 && S_ISDIR(st.st_mode) ? 0 : -1;
}

int path_make_folders(const char *path, struct err *e)
{
	char above[PATH_MAX];

	for (const char *end = path; (end = strchr(end + 1, '/')) != NULL;) {
		snprintf(above, sizeof(above), "%.*s", (int)(end - path), path);
		if (make_folder(above, e) < 0)
			return -1;
	}
	return make_folder(path, e);
}
