/*
 * Writing files. Their content is gathered in files that have no name, so no
 * file changes until the host says DONE, and a death leaves nothing behind.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "guest/services/call.h"
#include "guest/services/details.h"
#include "guest/services/move.h"
#include "guest/services/path.h"

#define TARGET_FLAGS (O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
#define STAGE_FLAGS (O_TMPFILE | O_RDWR | O_CLOEXEC)

struct staged {
	char *path;
	int fd;
	bool append, parents;
	bool has_mode;
	mode_t mode;
	bool beside; /* fd can be given a name in the path's folder */
};

struct batch {
	struct staged files[SERVICE_FILES_MAX];
	size_t count;
	uint64_t bytes;
	/* As E2B has it: each file is put in place once it is whole. */
	char *const *metadata; /* NULL otherwise */
	char path[PATH_MAX];   /* of the last file, as it was named */
};

static void batch_fini(struct batch *b)
{
	for (size_t i = 0; i < b->count; i++) {
		free(b->files[i].path);
		closep(&b->files[i].fd);
	}
}

/* Finds now what would refuse the write later. */
static int check_target(const char *path, const char *folder, struct err *e)
{
	struct stat st;

	if (stat(path, &st) < 0) {
		if (errno == ENOENT && access(folder, W_OK | X_OK) == 0)
			return 0;
		return err_sys(e, "%s", path);
	}
	if (!S_ISREG(st.st_mode) && !S_ISCHR(st.st_mode))
		return err_set(e, ERR_INVALID, "%s is not a regular file",
			       path);
	return access(path, W_OK) < 0 ? err_sys(e, "%s", path) : 0;
}

static int open_stage(struct staged *f, const char *folder, struct err *e)
{
	f->fd = open(folder, STAGE_FLAGS, 0666);
	f->beside = f->fd >= 0;
	if (f->fd < 0)
		f->fd = open("/tmp", STAGE_FLAGS, 0600);
	if (f->fd < 0)
		f->fd = memfd_create("staged", MFD_CLOEXEC);
	return f->fd < 0 ? err_sys(e, "make room for %s", f->path) : 0;
}

static int begin_file(struct batch *b, struct reader *body, struct err *e)
{
	char given[PATH_MAX], path[PATH_MAX], folder[PATH_MAX];
	uint8_t flags = rd_u8(body);
	mode_t mode = rd_be16(body) & ACCESSPERMS;

	if (b->count == SERVICE_FILES_MAX)
		return err_set(e, ERR_LIMIT, "too many files");
	if (!slice_to_str(rd_rest(body), given, sizeof(given)))
		return err_set(e, ERR_INVALID, "a path is too long");
	if ((b->metadata != NULL ? path_clean : path_absolute)(given, path, e) <
	    0)
		return -1;
	memcpy(b->path, path, sizeof(path));

	/* A link stays a link: what it leads to is written. */
	struct staged *f = &b->files[b->count++];
	char *real = realpath(path, NULL);
	*f = (struct staged){real != NULL ? real : xstrdup(path),
			     -1,
			     flags & WRITE_APPEND,
			     flags & WRITE_PARENTS,
			     flags & WRITE_MODE,
			     mode};
	path_parent(f->path, folder);
	/* Missing folders are made last, so the nearest stands in for them. */
	while (f->parents && access(folder, F_OK) < 0 && errno == ENOENT) {
		memcpy(path, folder, sizeof(path));
		path_parent(path, folder);
	}
	if (check_target(f->path, folder, e) < 0)
		return -1;
	return open_stage(f, folder, e);
}

static int add_data(struct batch *b, struct slice data, struct err *e)
{
	const struct staged *f = &b->files[b->count - 1];

	b->bytes += data.len;
	return fd_write_all(f->fd, data, e) < 0 ? err_wrap(e, "%s", f->path)
						: 0;
}

static bool give_name(const struct staged *f, const char *name)
{
	char self[sizeof("/proc/self/fd/") + 10];

	snprintf(self, sizeof(self), "/proc/self/fd/%d", f->fd);
	return linkat(AT_FDCWD, self, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
}

/* A new file belongs to the user, and one that is replaced keeps its owner. */
static bool replace_at_once(const struct staged *f)
{
	char staged[PATH_MAX];
	struct stat old;
	struct err e;

	if (lstat(f->path, &old) < 0)
		return (!f->has_mode || fchmod(f->fd, f->mode) == 0) &&
		       give_name(f, f->path);
	if (f->append || !S_ISREG(old.st_mode) ||
	    fchown(f->fd, old.st_uid, old.st_gid) < 0 ||
	    fchmod(f->fd, f->has_mode ? f->mode : old.st_mode & ACCESSPERMS) <
		    0 ||
	    staged_name(f->path, staged, &e) < 0 || !give_name(f, staged))
		return false;
	if (rename(staged, f->path) == 0)
		return true;
	unlink(staged);
	return false;
}

/* So that a full disk is found before the old content is touched. */
static int claim_room(int fd, const struct staged *f, off_t size, struct err *e)
{
	struct stat old;

	if (fstat(fd, &old) < 0)
		return err_sys(e, "stat");
	if (size == 0 ||
	    fallocate(fd, FALLOC_FL_KEEP_SIZE, f->append ? old.st_size : 0,
		      size) == 0 ||
	    (errno != ENOSPC && errno != EDQUOT))
		return 0;
	err_fill_sys(e, "make room");
	/* A claim that has failed may have taken all that was free. */
	UNUSED int returned = ftruncate(fd, old.st_size);
	return -1;
}

static int write_in_place(const struct staged *f, struct err *e)
{
	int flags = TARGET_FLAGS | O_CREAT | (f->append ? O_APPEND : 0);
	AUTO(closep) int fd = open(f->path, flags, 0666);
	struct stat content;

	if (fd < 0 || fstat(f->fd, &content) < 0)
		return err_sys(e, "open");
	if (claim_room(fd, f, content.st_size, e) < 0)
		return -1;
	if (f->has_mode && fchmod(fd, f->mode) < 0)
		return err_sys(e, "set the mode");
	if (copy_content(f->fd, fd, e) < 0)
		return -1;
	/* A device has no length. */
	if (!f->append && ftruncate(fd, content.st_size) < 0 && errno != EINVAL)
		return err_sys(e, "truncate");
	return 0;
}

static int make_parents(const struct staged *f, struct err *e)
{
	char folder[PATH_MAX];

	path_parent(f->path, folder);
	return f->parents ? path_make_folders(folder, e) : 0;
}

static int commit(const struct staged *f, struct err *e)
{
	if (f->beside && replace_at_once(f))
		return 0;
	return write_in_place(f, e) < 0 ? err_wrap(e, "%s", f->path) : 0;
}

/*
 * Gives the file to the user, with its metadata. It may have appeared whole, so
 * whoever waits for a write to it is told of one.
 */
static int stamp(const char *path, char *const *metadata, struct err *e)
{
	static const struct timespec modified[] = {{.tv_nsec = UTIME_OMIT},
						   {.tv_nsec = UTIME_NOW}};
	AUTO(closep)
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0 || !S_ISREG(st.st_mode))
		return 0;
	if (fchown(fd, (uid_t)setfsuid((uid_t)-1), (gid_t)setfsgid((gid_t)-1)) <
		    0 &&
	    errno != EPERM)
		return err_sys(e, "set the owner");
	futimens(fd, modified);
	return details_set_metadata(fd, metadata, e);
}

static int publish(struct batch *b, struct err *e)
{
	const struct staged *f = &b->files[0];

	/* Metadata that cannot be kept is found before anything changes. */
	if (details_set_metadata(f->fd, b->metadata, e) < 0)
		return err_wrap(e, "%s", b->path);
	if (make_parents(f, e) < 0 || commit(f, e) < 0)
		return -1;
	if (stamp(f->path, b->metadata, e) < 0)
		return err_wrap(e, "%s", b->path);
	batch_fini(b);
	b->count = 0;
	return details_find_and_say(b->path, e);
}

static int gather(struct batch *b, struct err *e)
{
	AUTO(call_input_fini) struct call_input in = {STDIN_FILENO};
	struct record r;
	int status = 0;

	while (status == 0 && call_hear(&in, &r, e) == 0) {
		if (r.type != RECORD_DATA && b->metadata != NULL &&
		    b->count > 0 && publish(b, e) < 0)
			return -1;
		if (r.type == RECORD_DONE)
			return 0;
		if (r.type == RECORD_FILE)
			status = begin_file(b, &r.body, e);
		else if (r.type == RECORD_DATA && b->count > 0)
			status = add_data(b, rd_rest(&r.body), e);
		else
			status =
				err_set(e, ERR_FAILED, "a record is misplaced");
	}
	return -1;
}

int serve_write(UNUSED char *const *args, struct err *e)
{
	AUTO(batch_fini) struct batch b = {0};

	if (gather(&b, e) < 0)
		return -1;
	for (size_t i = 0; i < b.count; i++)
		if (make_parents(&b.files[i], e) < 0)
			return -1;
	for (size_t i = 0; i < b.count; i++)
		if (commit(&b.files[i], e) < 0)
			return -1;
	call_say_size(b.bytes);
	return 0;
}

int serve_envd_write(char *const *args, struct err *e)
{
	AUTO(batch_fini) struct batch b = {.metadata = args};

	return gather(&b, e);
}
