#include "guest/files.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "wire/guest.h"

#define STAGING "etc/airlock/.file"
#define RELEASE_MAX (16 * KIB)

static bool is_release(int root, struct slice line)
{
	AUTO(buf_fini) struct buf text = buf_new(RELEASE_MAX);
	struct err ignored;

	if (file_read(root, "etc/os-release", &text, &ignored) < 0)
		return false;
	for (struct slice rest = buf_slice(&text); rest.len > 0;)
		if (slice_eq(slice_cut(&rest, '\n'), line))
			return true;
	return false;
}

static void make_parents(int root, char *path)
{
	for (char *at = path; (at = strchr(at, '/')) != NULL; *at++ = '/') {
		*at = '\0';
		mkdirat(root, path, 0755);
	}
}

int files_place(int root, struct slice file, struct err *e)
{
	struct slice name = slice_cut(&file, '\n');
	struct slice release = slice_cut(&file, '\n');
	bool is_tool = slice_starts(name, S(GUEST_TOOLS "/"));
	char path[PATH_MAX];

	if (!slice_starts(name, S("/etc/")) || slice_holds(name, S("..")) ||
	    !slice_to_str(slice_skip(name, 1), path, sizeof(path)))
		return err_set(e, ERR_INVALID, "a file's path is malformed");
	if (release.len > 0 && !is_release(root, release))
		return 0;
	if (file_write(root, STAGING, file, is_tool ? 0755 : 0644, e) < 0)
		return err_wrap(e, "write /%s", path);
	make_parents(root, path);
	/* A rename crosses no mount. */
	if (renameat(root, STAGING, root, path) < 0)
		unlinkat(root, STAGING, 0);
	return 0;
}
