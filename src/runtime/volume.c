#include "runtime/volume.h"

#include <errno.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/jail.h"
#include "base/mem.h"
#include "runtime/birth.h"
#include "runtime/guest_filter.h"
#include "runtime/ids.h"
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

#define JOB_CAPABILITIES                                                       \
	(1u << CAP_CHOWN | 1u << CAP_DAC_OVERRIDE | 1u << CAP_FOWNER)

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

/* In the child, which has new user and pid namespaces. */
static int confine(const struct ids *ids, int root, int parent, struct err *e)
{
	char mapped = 0;

	if (read(parent, &mapped, 1) != 1)
		return err_set(e, ERR_FAILED, "its ids were not mapped");
	if (ids_assume(ids, e) < 0)
		return -1;
	if (fchdir(root) < 0 || chroot(".") < 0)
		return err_sys(e, "enter the volume");
	/* A change of ids would have cleared the first two. */
	if (prctl(PR_SET_PDEATHSIG, (long)SIGKILL) < 0 ||
	    prctl(PR_SET_DUMPABLE, 0L) < 0 ||
	    prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0)
		return err_sys(e, "give up privileges");
	if (jail_load_filter(set_id_filter, ARRAY_LEN(set_id_filter), e) < 0 ||
	    jail_load_filter(guest_filter, ARRAY_LEN(guest_filter), e) < 0 ||
	    jail_enter_daemon(e) < 0)
		return -1;
	return birth_drop_capabilities(JOB_CAPABILITIES, e);
}

static NORETURN void work(const struct ids *ids, int root, int parent,
			  volume_job *job, char *const argv[])
{
	struct birth_report report = {.failed = true};

	if (confine(ids, root, parent, &report.error) < 0) {
		birth_send(parent, &report, NULL, 0);
		_exit(1);
	}
	_exit(close_range(STDERR_FILENO + 1, ~0U, 0) < 0 ? 1 : job(argv));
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

static int run_in(const struct volume *v, const char *name, volume_job *job,
		  char *const argv[], struct err *e)
{
	AUTO(closep) int root = openat(v->fd, name, O_PATH | DIR_OPEN);
	AUTO(closep) int ours = -1;
	AUTO(closep) int theirs = -1;
	AUTO(closep) int pidfd = -1;
	struct birth_report report;
	struct ids ids;
	int status = 0;

	if (root < 0)
		return err_sys(e, "open volume %s", v->id);
	if (ids_for_volume(v->home, v->tenant, &ids, e) < 0 ||
	    birth_pair(SOCK_SEQPACKET, &ours, &theirs, e) < 0)
		return -1;

	pid_t pid = birth_fork(CLONE_NEWUSER | CLONE_NEWPID, -1, &pidfd, e);
	if (pid < 0)
		return -1;
	if (pid == 0) {
		closep(&ours);
		work(&ids, root, theirs, job, argv);
	}
	closep(&theirs);
	if (ids.kind != IDS_OWN && ids_grant(&ids, pid, e) < 0) {
		birth_end(&pid, pidfd, &status);
		return -1;
	}
	/* If it has already gone, its status says so. */
	(void)send(ours, "", 1, MSG_NOSIGNAL);
	if (strcmp(name, INCOMING) == 0 && guard_disk(v, pidfd, e) < 0) {
		birth_end(&pid, pidfd, &status);
		return -1;
	}
	if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		return err_sys(e, "await the work on volume %s", v->id);
	if (recv(ours, &report, sizeof(report), MSG_DONTWAIT) ==
	    sizeof(report)) {
		*e = report.error;
		return -1;
	}
	if (!WIFEXITED(status))
		return err_set(e, ERR_FAILED,
			       "the work on volume %s ended with signal %d",
			       v->id, WTERMSIG(status));
	return WEXITSTATUS(status);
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
