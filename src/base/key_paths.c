#include "base/key_paths.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"

#define HEADING "airlock key paths 1"

static bool has_gone(struct slice line)
{
	AUTO(freep) char *path = slice_dup(line);

	return access(path, F_OK) < 0 && (errno == ENOENT || errno == ENOTDIR);
}

int key_paths_read(const char *home, struct buf *out, struct err *e)
{
	AUTO(freep) char *file = xasprintf("%s/" KEY_PATHS_FILE, home);
	AUTO(buf_fini) struct buf text = buf_new(KEY_PATHS_MAX);

	if (file_read(AT_FDCWD, file, &text, e) < 0)
		return e->code == ERR_NOT_FOUND ? 0 : -1;
	struct slice rest = buf_slice(&text);
	if (!slice_eq(slice_cut(&rest, '\n'), S(HEADING)))
		return err_set(
			e, ERR_INVALID,
			"%s is damaged, or is from a later airlock: its first line should be \"" HEADING
			"\"",
			file);
	while (rest.len > 0) {
		struct slice line = slice_cut(&rest, '\n');

		if (!has_gone(line))
			buf_printf(out, "%.*s\n", SLICE_FMT(line));
	}
	return out->bad ? err_set(e, ERR_LIMIT, "%s is too long", file) : 0;
}

static int replace(const char *home, struct slice text, struct err *e)
{
	AUTO(freep) char *file = xasprintf("%s/" KEY_PATHS_FILE, home);
	AUTO(freep) char *draft = xasprintf("%s.new", file);
	AUTO(closep)
	int fd = open(draft,
		      O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC,
		      0600);

	if (fd >= 0 && fd_write_all(fd, text, e) < 0)
		return err_wrap(e, "%s", draft);
	if (fd < 0 || fsync(fd) < 0 || rename(draft, file) < 0)
		return err_sys(e, "write %s", file);
	return 0;
}

int key_paths_add(const char *home, const char *key_file, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(KEY_PATHS_MAX);
	AUTO(freep) char *real = realpath(key_file, NULL);

	if (real == NULL)
		return err_sys(e, "the master key %s", key_file);
	if (strchr(real, '\n') != NULL)
		return err_set(e, ERR_INVALID,
			       "the path of the master key holds a line break");
	buf_str(&text, HEADING "\n");
	if (key_paths_read(home, &text, e) < 0)
		return -1;
	for (struct slice rest = buf_slice(&text); rest.len > 0;)
		if (slice_eq(slice_cut(&rest, '\n'), slice_str(real)))
			return 0;
	buf_printf(&text, "%s\n", real);
	if (text.bad)
		return err_set(
			e, ERR_LIMIT,
			"%s/" KEY_PATHS_FILE
			" is full; delete the copies of the master key that are not needed",
			home);
	return replace(home, buf_slice(&text), e);
}
