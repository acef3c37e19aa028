#include "runtime/subids.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "runtime/birth.h"
#include "runtime/runtime.h"

#define UID_MAPPER "/usr/bin/newuidmap"
#define GID_MAPPER "/usr/bin/newgidmap"
#define LIST_MAX (16 * MIB)
#define ACCOUNT_TEXT_MAX (16 * KIB)
#define NUMBER_SIZE sizeof("4294967295")

static bool names_account(struct slice owner, const struct passwd *account)
{
	uint64_t uid = 0;

	return slice_eq(owner, slice_str(account->pw_name)) ||
	       (slice_to_u64(owner, UINT32_MAX, &uid) &&
		uid == account->pw_uid);
}

/* Lines are owner:first:count. A range that starts at root's id is no use. */
static bool find_range(const char *file, const struct passwd *account,
		       uint32_t wanted, uint32_t *out)
{
	AUTO(buf_fini) struct buf text = buf_new(LIST_MAX);
	struct err ignored;

	if (file_read(AT_FDCWD, file, &text, &ignored) < 0)
		return false;
	for (struct slice rest = buf_slice(&text); rest.len > 0;) {
		struct slice line = slice_cut(&rest, '\n');
		uint64_t first = 0, count = 0;

		if (names_account(slice_cut(&line, ':'), account) &&
		    slice_to_u64(slice_cut(&line, ':'), UINT32_MAX - wanted,
				 &first) &&
		    slice_to_u64(line, UINT32_MAX, &count) && first > 0 &&
		    count >= wanted) {
			*out = (uint32_t)first;
			return true;
		}
	}
	return false;
}

bool subids_find(struct subids *out)
{
	struct passwd entry, *account = NULL;
	char text[ACCOUNT_TEXT_MAX];

	if (access(UID_MAPPER, X_OK) < 0 || access(GID_MAPPER, X_OK) < 0 ||
	    prctl(PR_GET_NO_NEW_PRIVS, 0L, 0L, 0L, 0L) != 0 ||
	    getpwuid_r(geteuid(), &entry, text, sizeof(text), &account) != 0)
		return false;
	/* The programs refuse a caller who has changed group, as by newgrp. */
	return account != NULL && account->pw_gid == getegid() &&
	       find_range("/etc/subuid", account, SUBIDS_COUNT, &out->uid) &&
	       find_range("/etc/subgid", account, SUBIDS_COUNT, &out->gid);
}

static int run_mapper(const char *program, pid_t target, uint32_t own,
		      uint32_t caller, uint32_t first, struct err *e)
{
	/* The process, then ranges: where inside, where outside, how many. */
	const uint32_t numbers[] = {
		(uint32_t)target,   own, caller, 1,   own + 1, first + own,
		SUBIDS_COUNT - own, 0,	 first,	 own,
	};
	char text[ARRAY_LEN(numbers)][NUMBER_SIZE];
	char *argv[ARRAY_LEN(numbers) + 2] = {(char *)program};
	pid_t pid = -1;
	int status = 0;

	for (size_t i = 0; i < ARRAY_LEN(numbers) - (own > 0 ? 0 : 3); i++) {
		snprintf(text[i], NUMBER_SIZE, "%u", numbers[i]);
		argv[i + 1] = text[i];
	}
	errno = posix_spawn(&pid, program, NULL, NULL, argv, (char *[]){NULL});
	if (errno != 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		return err_sys(e, "run %s", program);
	if (status != 0)
		return err_set(
			e, ERR_DENIED,
			"%s refused the subordinate ids; on the host template and without --user root, none are needed",
			program);
	return 0;
}

int subids_map(const struct subids *ids, uint32_t own, pid_t pid, struct err *e)
{
	if (run_mapper(UID_MAPPER, pid, own, geteuid(), ids->uid, e) < 0)
		return -1;
	return run_mapper(GID_MAPPER, pid, own, getegid(), ids->gid, e);
}

struct job {
	int (*run)(void *arg, struct err *e);
	void *arg;
	int only_fd; /* of ours that it needs, or -1 for all */
};

static bool close_between(unsigned from, unsigned before)
{
	return from >= before ||
	       syscall(SYS_close_range, from, before - 1, 0) == 0;
}

static bool close_all_but(int one, int other)
{
	unsigned low = (unsigned)MIN(one, other),
		 high = (unsigned)MAX(one, other);

	return close_between(0, low) && close_between(low + 1, high) &&
	       close_between(high + 1, ~0u);
}

/* Waits for a byte that says its ids are mapped, and reports a failure. */
static NORETURN void do_job(int parent, const struct job *job)
{
	struct err e = {0};
	char mapped = 0;

	if (prctl(PR_SET_PDEATHSIG, (long)SIGKILL) < 0 ||
	    (job->only_fd >= 0 && !close_all_but(parent, job->only_fd)) ||
	    read(parent, &mapped, 1) != 1)
		_exit(1);
	if (job->run(job->arg, &e) == 0)
		_exit(0);
	send(parent, &e, sizeof(e), MSG_NOSIGNAL);
	_exit(1);
}

static int run_job(const struct subids *ids, const struct job *job,
		   struct err *e)
{
	AUTO(closep) int ours = -1;
	AUTO(closep) int theirs = -1;
	AUTO(closep) int pidfd = -1;
	int status = -1;

	if (birth_pair(SOCK_SEQPACKET, &ours, &theirs, e) < 0)
		return -1;

	pid_t pid = birth_fork(CLONE_NEWUSER, -1, &pidfd, e);
	if (pid < 0)
		return -1;
	if (pid == 0) {
		closep(&ours);
		do_job(theirs, job);
	}

	bool mapped = subids_map(ids, RUNTIME_USER_UID, pid, e) == 0;
	if (!mapped || send(ours, "", 1, MSG_NOSIGNAL) < 0)
		kill(pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	if (status == 0)
		return 0;
	if (!mapped || recv(ours, e, sizeof(*e), MSG_DONTWAIT) == sizeof(*e))
		return -1;
	return err_set(e, ERR_FAILED,
		       "a process with subordinate ids was killed");
}

int subids_run(const struct subids *ids, int (*job)(void *arg, struct err *e),
	       void *arg, struct err *e)
{
	return run_job(ids, &(struct job){job, arg, -1}, e);
}

struct doomed {
	int dir;
	const char *name;
};

/* Gives only errno: to word it takes locks, which a lost thread may hold. */
static int remove_doomed(void *arg, struct err *e)
{
	const struct doomed *d = arg;
	int result = dir_remove(d->dir, d->name);

	e->sys = errno;
	return result;
}

int subids_remove(int dir, const char *name, struct err *e)
{
	struct job job = {remove_doomed, &(struct doomed){dir, name}, dir};
	struct err why = {0};
	struct subids ids;

	if (remove_doomed(job.arg, &why) == 0)
		return 0;
	if ((why.sys == EACCES || why.sys == EPERM) && subids_find(&ids) &&
	    run_job(&ids, &job, &why) == 0)
		return 0;
	*e = why;
	errno = why.sys;
	return why.text[0] != '\0' ? -1 : err_sys(e, "remove %s", name);
}
