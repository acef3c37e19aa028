#include "base/stores.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"

#define HEADING "airlock stores 1"
#define TEXT_MAX (sizeof(struct stores) + sizeof(HEADING))

int stores_read(const char *home, struct stores *out, struct err *e)
{
	AUTO(freep) char *path = xasprintf("%s/" STORES_FILE, home);
	AUTO(buf_fini) struct buf text = buf_new_wiped(TEXT_MAX);

	out->database[0] = out->blobs[0] = '\0';
	if (file_read(AT_FDCWD, path, &text, e) < 0)
		return e->code == ERR_NOT_FOUND ? 0 : -1;

	struct slice rest = buf_slice(&text);
	if (!slice_eq(slice_cut(&rest, '\n'), S(HEADING)) ||
	    !slice_to_str(slice_cut(&rest, '\n'), out->database,
			  sizeof(out->database)) ||
	    !slice_ends(rest, S("\n")) ||
	    !slice_to_str(slice_cut(&rest, '\n'), out->blobs,
			  sizeof(out->blobs)) ||
	    rest.len > 0)
		return err_set(e, ERR_INVALID,
			       "%s is damaged, or from a newer airlock", path);
	return 0;
}

int stores_write(const char *home, const struct stores *s, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new_wiped(TEXT_MAX);
	AUTO(freep) char *draft = xasprintf(STORES_FILE ".%d", getpid());
	AUTO(closep) int dir = open(home, DIR_OPEN);
	AUTO(closep)
	int fd = openat(dir, draft,
			O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC,
			0600);

	if (fd < 0)
		return err_sys(e, "create %s/%s", home, draft);
	buf_str(&text, HEADING "\n");
	buf_str(&text, s->database);
	buf_u8(&text, '\n');
	buf_str(&text, s->blobs);
	buf_u8(&text, '\n');

	int result = fd_write_all(fd, buf_slice(&text), e);
	if (result == 0 &&
	    (fsync(fd) < 0 || renameat(dir, draft, dir, STORES_FILE) < 0 ||
	     fsync(dir) < 0))
		result = err_sys(e, "replace");
	if (result == 0)
		return 0;
	unlinkat(dir, draft, 0);
	return err_wrap(e, "%s/" STORES_FILE, home);
}

void stores_fini(struct stores *s)
{
	explicit_bzero(s, sizeof(*s));
}
