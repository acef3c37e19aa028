#include "runtime/volume.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "runtime/cell.h"
#include "wire/volume.h"

#define VOLUMES "volumes"
#define FORMAT "format"
#define FILES "files"
#define INCOMING "incoming"
#define MIRROR "mirror"

#define VOLUME_FORMAT "airlock volume "
#define VOLUME_VERSION 1
#define NOTE_MAX 256

#define LOCK_WAIT_MS 60000
#define LOCK_RETRY_MS 20
#define DISK_CHECK_MS 10

char *volume_path(const struct volume *v)
{
	return xasprintf("%s/" VOLUMES "/%s/" FILES, v->home->path, v->id);
}

/* An empty one, which is the default user's and open to every other. */
static int make_content(const struct volume *v, int folder, const char *name,
			struct err *e)
{
	struct ids ids;

	if (ids_for_volume(v->home, v->tenant, &ids, e) < 0)
		return -1;

	uid_t user = ids.user - ids.first;
	if (mkdirat(folder, name, 0700) < 0 ||
	    fchmodat(folder, name, ACCESSPERMS, 0) < 0 ||
	    (ids.kind == IDS_FOREIGN &&
	     fchownat(folder, name, ids.host_uid + user, ids.host_gid + user,
		      AT_SYMLINK_NOFOLLOW) < 0))
		return err_sys(e, "make the folder of volume %s", v->id);
	return 0;
}

static int sync_at(int dir, const char *name, struct err *e)
{
	AUTO(closep) int fd = openat(dir, name, O_RDONLY | O_CLOEXEC);

	return fd < 0 || fsync(fd) < 0 ? err_sys(e, "sync a volume") : 0;
}

int volume_create(const struct volume *v, struct err *e)
{
	AUTO(closep) int all = home_subfolder(v->home->fd, VOLUMES, e);
	AUTO(closep) int folder = all < 0 ? -1 : home_subfolder(all, v->id, e);
	AUTO(freep)
	char *format = xasprintf(VOLUME_FORMAT "%d\n", VOLUME_VERSION);

	if (folder < 0 || make_content(v, folder, FILES, e) < 0 ||
	    file_write(folder, FORMAT, slice_str(format), 0600, e) < 0 ||
	    sync_at(folder, FORMAT, e) < 0 || sync_at(folder, ".", e) < 0)
		return -1;
	return sync_at(all, ".", e);
}

int volume_remove(const struct volume *v, struct err *e)
{
	AUTO(closep) int all = home_subfolder(v->home->fd, VOLUMES, e);

	if (all < 0)
		return -1;
	AUTO(closep) int folder = openat(all, v->id, DIR_OPEN);
	if (folder < 0)
		return errno == ENOENT ? 0
				       : err_sys(e, "open volume %s", v->id);
	if (flock(folder, LOCK_EX | LOCK_NB) < 0)
		return err_set(e, ERR_UNAVAILABLE, "volume %s is in use",
			       v->id);
	return subids_remove(all, v->id, e);
}

static int check_format(const struct volume *v, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(NOTE_MAX);
	uint64_t version = 0;

	if (file_read(v->fd, FORMAT, &text, e) < 0)
		return err_wrap(e, "volume %s", v->id);

	struct slice number =
		slice_skip(buf_slice(&text), strlen(VOLUME_FORMAT));
	if (!slice_starts(buf_slice(&text), S(VOLUME_FORMAT)) ||
	    !slice_to_u64(slice_trim(slice_cut(&number, '\n')), INT_MAX,
			  &version))
		return err_set(e, ERR_INVALID, "volume %s is damaged", v->id);
	if (version != VOLUME_VERSION)
		return err_set(
			e, ERR_INVALID,
			"volume %s has format %d, and this airlock reads %d; upgrade airlock",
			v->id, (int)version, VOLUME_VERSION);
	return 0;
}

int volume_open(struct volume *v, struct err *e)
{
	AUTO(freep) char *path = xasprintf(VOLUMES "/%s", v->id);

	v->fd = openat(v->home->fd, path, DIR_OPEN);
	return v->fd < 0 ? err_sys(e, "open volume %s", v->id)
			 : check_format(v, e);
}

void volume_close(struct volume *v)
{
	closep(&v->fd);
}

/* Were it to come back after a loss of power, a microVM would undo changes. */
static int forget_mirror(const struct volume *v, struct err *e)
{
	if (unlinkat(v->fd, MIRROR, 0) == 0)
		return sync_at(v->fd, ".", e);
	return errno == ENOENT ? 0 : err_sys(e, "change volume %s", v->id);
}

int volume_lock(const struct volume *v, enum volume_use use, struct err *e)
{
	int how = (use == VOLUME_ALONE ? LOCK_EX : LOCK_SH) | LOCK_NB;

	for (int ms = 0; flock(v->fd, how) < 0; ms += LOCK_RETRY_MS) {
		if (errno != EWOULDBLOCK)
			return err_sys(e, "lock volume %s", v->id);
		if (ms >= LOCK_WAIT_MS) {
			errno = EBUSY;
			return err_sys(
				e, "a microVM must have volume %s to itself",
				v->id);
		}
		usleep(LOCK_RETRY_MS * 1000);
	}
	return use == VOLUME_WRITE ? forget_mirror(v, e) : 0;
}

int volume_set_mirror(const struct volume *v, const char *snapshot,
		      struct err *e)
{
	return file_write(v->fd, MIRROR, slice_str(snapshot), 0600, e);
}

bool volume_has_mirror(const struct volume *v, const char *snapshot)
{
	AUTO(buf_fini) struct buf text = buf_new(NOTE_MAX);
	struct err ignored;

	return file_read(v->fd, MIRROR, &text, &ignored) == 0 &&
	       slice_eq(buf_slice(&text), slice_str(snapshot));
}

/* A few bytes of a forged archive can cost a block and an inode. */
static int guard_disk(const struct volume *v, int pidfd, struct err *e)
{
	struct pollfd ended = {pidfd, POLLIN};

	while (poll(&ended, 1, DISK_CHECK_MS) <= 0) {
		if (volume_disk_is_low(v->fd, true)) {
			errno = ENOSPC;
			return err_sys(e, "the server's disk is nearly full");
		}
	}
	return 0;
}

struct errand {
	volume_job *job;
	char *const *argv;
};

static int run_errand(void *arg)
{
	const struct errand *errand = arg;

	return errand->job(errand->argv);
}

static int run_in(const struct volume *v, const char *name, volume_job *job,
		  char *const argv[], struct err *e)
{
	AUTO(closep) int root = openat(v->fd, name, O_PATH | DIR_OPEN);
	AUTO(cell_fini) struct cell cell = CELL_NONE;
	struct errand errand = {job, argv};
	struct ids ids;

	if (root < 0)
		return err_sys(e, "open volume %s", v->id);
	if (ids_for_volume(v->home, v->tenant, &ids, e) < 0 ||
	    cell_start(&cell, &ids, root,
		       &(struct cell_job){run_errand, &errand}, e) < 0 ||
	    (strcmp(name, INCOMING) == 0 && guard_disk(v, cell.pidfd, e) < 0))
		return -1;
	return cell_wait(&cell, e);
}

int volume_run(const struct volume *v, volume_job *job, char *const argv[],
	       struct err *e)
{
	return run_in(v, FILES, job, argv, e);
}

static int exchange(const struct volume *v, struct err *e)
{
	if (forget_mirror(v, e) < 0)
		return -1;
	if (syncfs(v->fd) < 0 ||
	    renameat2(v->fd, INCOMING, v->fd, FILES, RENAME_EXCHANGE) < 0)
		return err_sys(e, "replace the content of volume %s", v->id);
	return sync_at(v->fd, ".", e);
}

int volume_replace(const struct volume *v, volume_job *job, char *const argv[],
		   struct err *e)
{
	struct err why;

	if (subids_remove(v->fd, INCOMING, e) < 0 ||
	    make_content(v, v->fd, INCOMING, e) < 0)
		return -1;

	int status = run_in(v, INCOMING, job, argv, e);
	if (status == 0)
		status = exchange(v, e);
	/* The next to replace it tries again. */
	if (subids_remove(v->fd, INCOMING, &why) < 0)
		dprintf(STDERR_FILENO, "%s\n", why.text);
	return status;
}
