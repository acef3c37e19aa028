#include "runtime/path.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"

#define KNOB_MAX 256

const char *path_below(const char *path, const char *folder)
{
	size_t len = strcmp(folder, "/") == 0 ? 0 : strlen(folder);

	if (strncmp(path, folder, len) != 0)
		return NULL;
	if (path[len] == '/')
		return path + len + 1;
	return path[len] == '\0' ? path + len : NULL;
}

char *path_join(const char *folder, const char *rest)
{
	bool slash = rest[0] != '\0' && strcmp(folder, "/") != 0;

	return xasprintf("%s%s%s", folder, slash ? "/" : "", rest);
}

bool path_normalise(const char *path, char out[static PATH_MAX])
{
	struct buf normal = buf_over(out, PATH_MAX);

	for (struct slice rest = slice_str(path); rest.len > 0;) {
		struct slice part = slice_cut(&rest, '/');

		if (slice_eq(part, S("..")))
			return false;
		if (part.len > 0 && !slice_eq(part, S("."))) {
			buf_u8(&normal, '/');
			buf_put(&normal, part);
		}
	}
	if (buf_len(&normal) == 0)
		buf_u8(&normal, '/');
	buf_u8(&normal, '\0');
	return path[0] == '/' && !normal.bad;
}

int path_open(int dir, const char *path, uint64_t resolve)
{
	struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = resolve};

	return (int)syscall(SYS_openat2, dir, path, &how, sizeof(how));
}

int knob_write(int dir, const char *path, struct err *e, const char *fmt, ...)
{
	char value[KNOB_MAX];
	va_list args;

	va_start(args, fmt);
	int len = vsnprintf(value, sizeof(value), fmt, args);
	va_end(args);
	REQUIRE(len > 0 && len < KNOB_MAX);

	AUTO(closep) int fd = openat(dir, path, O_WRONLY | O_CLOEXEC);
	if (fd < 0 || write(fd, value, (size_t)len) < 0)
		return err_sys(e, "write %s", path);
	return 0;
}

bool knob_is(const char *path, const char *value)
{
	char room[KNOB_MAX];
	struct buf text = buf_over(room, sizeof(room));
	struct err ignored;

	return file_read(AT_FDCWD, path, &text, &ignored) == 0 &&
	       slice_eq(slice_trim(buf_slice(&text)), slice_str(value));
}
