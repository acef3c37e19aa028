#include "workspace/durable.h"

#include <errno.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "workspace/place.h"

/* Beyond this, one wait for the whole file system is the shorter. */
#define ONE_BY_ONE_MAX 256

/* A link, or a name that is gone, is a matter for its folder. */
static int sync_place(int root, const char *place, struct err *e)
{
	const char *name = NULL;
	AUTO(closep) int dir = place_open_parent(root, place, &name);
	struct stat st;

	if (dir < 0 || fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
	    (!S_ISREG(st.st_mode) && !S_ISDIR(st.st_mode)))
		return 0;

	AUTO(closep)
	int fd = openat(dir, name,
			O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	/* What we may not open is another user's, and we have not written it.
	 */
	if (fd >= 0 && fsync(fd) < 0 && errno != EINVAL)
		return err_sys(e, "sync what was written back");
	return 0;
}

static int sync_everything(int root, struct err *e)
{
	AUTO(closep) int top = openat(root, ".", DIR_OPEN);

	if (top < 0 || syncfs(top) < 0)
		return err_sys(e, "sync the workspace");
	return 0;
}

int durable_make(int root, const struct ledger *l, struct err *e)
{
	const struct ledger_line *line;
	size_t count = 0;

	for (line = l->newest; line != NULL; line = line->older)
		count += line->seen;
	if (count > ONE_BY_ONE_MAX)
		return sync_everything(root, e);
	for (line = l->newest; line != NULL; line = line->older)
		if (line->seen && sync_place(root, line->path, e) < 0)
			return -1;
	return count > 0 ? sync_place(root, ".", e) : 0;
}
