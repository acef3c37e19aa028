/* Looking at files, reading them, and changing their names. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "guest/services/call.h"
#include "guest/services/details.h"
#include "guest/services/move.h"
#include "guest/services/path.h"

#define ENTRY_MAX (2 * PATH_MAX + 64)
/* What a file of /proc or /sys may hold: they misstate their sizes. */
#define UNSIZED_MAX (16 * MIB)

static void put_entry(struct buf *out, const char *path, const struct stat *st)
{
	char target[PATH_MAX];
	uint8_t room[ENTRY_MAX];
	struct buf body = buf_over(room, sizeof(room));
	ssize_t len = S_ISLNK(st->st_mode)
			      ? readlink(path, target, sizeof(target))
			      : 0;
	struct file_entry entry =
		entry_of(path, slice_of(target, (size_t)MAX(len, 0)), st);

	file_entry_put(&body, &entry);
	record_put(out, RECORD_ENTRY, buf_slice(&body));
}

int serve_stat(char *const *args, struct err *e)
{
	AUTO(buf_fini) struct buf out = buf_new(RECORD_BODY_MAX);
	char path[PATH_MAX];
	struct stat st;

	if (path_absolute(args[0], path, e) < 0)
		return -1;
	if (lstat(path, &st) < 0)
		return err_sys(e, "%s", path);
	put_entry(&out, path, &st);
	return fd_write_all(STDOUT_FILENO, buf_slice(&out), e);
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
	return strcmp((*a)->fts_name, (*b)->fts_name);
}

static int fail_at(const FTSENT *f, const char *verb, struct err *e)
{
	errno = f->fts_errno;
	return err_sys(e, "%s %s", verb, f->fts_path);
}

static int check_listed_folder(const FTSENT *f, struct err *e)
{
	if (f->fts_info == FTS_D || f->fts_info == FTS_DP)
		return 0;
	if (f->fts_errno != 0)
		return fail_at(f, "list", e);
	return err_set(e, ERR_INVALID, "%s is not a folder", f->fts_path);
}

/* What vanishes or cannot be read further down is left out. */
static bool is_listed(const FTSENT *f)
{
	return f->fts_info != FTS_DP && f->fts_info != FTS_DNR &&
	       f->fts_info != FTS_NS && f->fts_info != FTS_ERR;
}

int list_folder(char *path, uint64_t depth, list_visitor *visit, void *arg,
		struct err *e)
{
	AUTO(fts_closep)
	FTS *walk =
		fts_open((char *[]){path, NULL},
			 FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, by_name);
	if (walk == NULL)
		return err_sys(e, "list %s", path);
	for (FTSENT *f; (f = fts_read(walk)) != NULL;) {
		if (f->fts_level == 0 && check_listed_folder(f, e) < 0)
			return -1;
		if (f->fts_level == 0 || !is_listed(f))
			continue;
		if (visit(arg, f->fts_path, f->fts_statp, e) < 0)
			return -1;
		if ((uint64_t)f->fts_level >= depth)
			fts_set(walk, f, FTS_SKIP);
	}
	return 0;
}

struct listing {
	char path[PATH_MAX];
	size_t count;
	struct buf *out;
};

static int add_listed(void *arg, const char *path, const struct stat *st,
		      struct err *e)
{
	struct listing *l = arg;

	if (++l->count > SERVICE_ENTRIES_MAX)
		return err_set(e, ERR_LIMIT,
			       "%s has more than %d entries at this depth",
			       l->path, SERVICE_ENTRIES_MAX);
	put_entry(l->out, path, st);
	return 0;
}

int serve_list(char *const *args, struct err *e)
{
	AUTO(buf_fini)
	struct buf out = buf_new(SERVICE_ENTRIES_MAX * (size_t)(ENTRY_MAX + 8));
	struct listing l = {.out = &out};

	if (path_absolute(args[0], l.path, e) < 0 ||
	    list_folder(l.path, call_number(args[1]), add_listed, &l, e) < 0)
		return -1;
	return fd_write_all(STDOUT_FILENO, buf_slice(&out), e);
}

static int read_unsized(int fd, uint64_t offset, uint64_t length, struct err *e)
{
	AUTO(buf_fini) struct buf all = buf_new(UNSIZED_MAX);

	if (fd_read_all(fd, &all, e) < 0)
		return -1;
	struct slice rest =
		slice_head(slice_skip(buf_slice(&all), offset), length);
	call_say_size(rest.len);
	for (; rest.len > 0; rest = slice_skip(rest, RECORD_BODY_MAX))
		call_say(RECORD_DATA, slice_head(rest, RECORD_BODY_MAX));
	return 0;
}

static int read_sized(int fd, uint64_t offset, uint64_t length, struct err *e)
{
	uint8_t room[RECORD_BODY_MAX];

	call_say_size(length);
	while (length > 0) {
		ssize_t n = pread(fd, room, MIN(length, sizeof(room)),
				  (off_t)offset);

		if (n < 0)
			return err_sys(e, "read");
		if (n == 0)
			return err_set(e, ERR_FAILED, "it shrank meanwhile");
		call_say(RECORD_DATA, slice_of(room, (size_t)n));
		offset += (uint64_t)n;
		length -= (uint64_t)n;
	}
	return 0;
}

int serve_read(char *const *args, struct err *e)
{
	uint64_t offset = call_number(args[1]), length = call_number(args[2]);
	char path[PATH_MAX];
	struct stat st;

	if (path_absolute(args[0], path, e) < 0)
		return -1;
	AUTO(closep)
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &st) < 0)
		return err_sys(e, "%s", path);
	if (!S_ISREG(st.st_mode))
		return err_set(e, ERR_INVALID, "%s is not a regular file",
			       path);

	uint64_t size = (uint64_t)st.st_size;
	uint64_t left = size - MIN(offset, size);
	int status = size <= 64 * KIB && st.st_blocks == 0
			     ? read_unsized(fd, offset, length, e)
			     : read_sized(fd, offset, MIN(length, left), e);
	return status < 0 ? err_wrap(e, "%s", path) : 0;
}

int serve_mkdir(char *const *args, struct err *e)
{
	char path[PATH_MAX];

	if (path_absolute(args[0], path, e) < 0)
		return -1;
	if (call_number(args[1]) != 0)
		return path_make_folders(path, e);
	return mkdir(path, 0777) < 0 ? err_sys(e, "make the folder %s", path)
				     : 0;
}

int serve_remove(char *const *args, struct err *e)
{
	char path[PATH_MAX];

	if (path_absolute(args[0], path, e) < 0)
		return -1;
	if (strcmp(path, "/") == 0 || slice_ends(slice_str(path), S("/..")))
		return err_set(e, ERR_INVALID, "%s cannot be removed", path);
	if (call_number(args[1]) != 0)
		return remove_tree(path, e);
	return remove(path) < 0 ? err_sys(e, "remove %s", path) : 0;
}

int serve_rename(char *const *args, struct err *e)
{
	char from[PATH_MAX], to[PATH_MAX];

	if (path_absolute(args[0], from, e) < 0 ||
	    path_absolute(args[1], to, e) < 0)
		return -1;
	if (rename(from, to) == 0)
		return 0;
	if (errno == EXDEV)
		return move_across(from, to, e);
	return err_sys(e, "rename %s to %s", from, to);
}
