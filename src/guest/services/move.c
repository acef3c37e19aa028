#include "guest/services/move.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/fd.h"
#include "guest/services/call.h"
#include "guest/services/path.h"

void fts_closep(FTS **walk)
{
	if (*walk != NULL)
		fts_close(*walk);
}

int copy_content(int from, int to, struct err *e)
{
	uint8_t room[128 * KIB];
	ssize_t n;

	for (off_t at = 0; (n = pread(from, room, sizeof(room), at)) > 0;
	     at += n)
		if (fd_write_all(to, slice_of(room, (size_t)n), e) < 0)
			return -1;
	return n < 0 ? err_sys(e, "read") : 0;
}

int staged_name(const char *path, char *out, struct err *e)
{
	char folder[PATH_MAX], name[sizeof(STAGED_PREFIX) + 16];
	uint64_t id;

	if (getrandom(&id, sizeof(id), GRND_INSECURE) < 0 &&
	    getrandom(&id, sizeof(id), 0) < 0)
		return err_sys(e, "choose a name");
	snprintf(name, sizeof(name), STAGED_PREFIX "%016" PRIx64, id);
	path_parent(path, folder);
	return path_child(folder, name, out, e);
}

int remove_tree(char *path, struct err *e)
{
	AUTO(fts_closep)
	FTS *walk =
		fts_open((char *[]){path, NULL}, FTS_PHYSICAL | FTS_XDEV, NULL);

	if (walk == NULL)
		return err_sys(e, "remove %s", path);
	for (FTSENT *f; (f = fts_read(walk)) != NULL;) {
		if (f->fts_info == FTS_D || remove(f->fts_accpath) == 0)
			continue;
		if (errno != ENOENT || f->fts_level == 0)
			return err_sys(e, "remove %s", f->fts_path);
	}
	return 0;
}

static int copy_file(const char *from, const char *to, struct err *e)
{
	AUTO(closep) int in = open(from, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

	if (in < 0)
		return err_sys(e, "open");
	AUTO(closep)
	int out = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	return out < 0 ? err_sys(e, "create") : copy_content(in, out, e);
}

static int copy_link(const char *from, const char *to, struct err *e)
{
	char target[PATH_MAX + 1] = "";

	if (readlink(from, target, PATH_MAX) < 0 || symlink(target, to) < 0)
		return err_sys(e, "copy the link");
	return 0;
}

/* Only root can keep another's ownership; without it, set-id bits must go. */
static int copy_attributes(const struct stat *st, const char *to, struct err *e)
{
	const struct timespec times[] = {st->st_atim, st->st_mtim};
	bool same_owner = lchown(to, st->st_uid, st->st_gid) == 0;

	if (!S_ISLNK(st->st_mode) &&
	    chmod(to, st->st_mode & (same_owner ? ALLPERMS : ACCESSPERMS)) < 0)
		return err_sys(e, "set the mode");
	if (utimensat(AT_FDCWD, to, times, AT_SYMLINK_NOFOLLOW) < 0)
		return err_sys(e, "set the times");
	return 0;
}

static int copy_entry(const FTSENT *f, const char *to, struct err *e)
{
	int status = 0;

	switch (f->fts_info) {
	case FTS_D:
		return mkdir(to, 0700) < 0 ? err_sys(e, "make a folder") : 0;
	case FTS_DP:
		break;
	case FTS_F:
		status = copy_file(f->fts_path, to, e);
		break;
	case FTS_SL:
	case FTS_SLNONE:
		status = copy_link(f->fts_path, to, e);
		break;
	default:
		errno = f->fts_errno != 0 ? f->fts_errno : EXDEV;
		return err_sys(e, "copy");
	}
	return status < 0 ? -1 : copy_attributes(f->fts_statp, to, e);
}

static int copy_tree(char *from, const char *to, struct err *e)
{
	AUTO(fts_closep)
	FTS *walk = fts_open((char *[]){from, NULL}, FTS_PHYSICAL | FTS_NOCHDIR,
			     NULL);
	char path[PATH_MAX];

	if (walk == NULL)
		return err_sys(e, "%s", from);
	for (FTSENT *f; (f = fts_read(walk)) != NULL;)
		if (path_child(to, f->fts_path + strlen(from), path, e) < 0 ||
		    copy_entry(f, path, e) < 0)
			return err_wrap(e, "move %s", f->fts_path);
	return 0;
}

static int copy_into_place(char *from, const char *staged, const char *to,
			   struct err *e)
{
	if (copy_tree(from, staged, e) < 0)
		return -1;
	return rename(staged, to) < 0 ? err_sys(e, "move %s to %s", from, to)
				      : 0;
}

int move_across(char *from, const char *to, struct err *e)
{
	char staged[PATH_MAX], parent[PATH_MAX];
	struct err ignored;

	if (path_beneath(from, to) != NULL)
		return err_set(e, ERR_INVALID, "%s cannot move into itself",
			       from);
	path_parent(from, parent);
	if (access(parent, W_OK) < 0)
		return err_sys(e, "move %s", from);
	if (staged_name(to, staged, e) < 0)
		return -1;
	if (copy_into_place(from, staged, to, e) == 0)
		return remove_tree(from, e);
	if (remove_tree(staged, &ignored) < 0 && ignored.sys != ENOENT)
		err_prefix(e, "%s is left behind", staged);
	return -1;
}
