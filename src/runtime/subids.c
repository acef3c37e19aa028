#include "runtime/subids.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"

#define UID_MAPPER "/usr/bin/newuidmap"
#define GID_MAPPER "/usr/bin/newgidmap"
#define LIST_MAX (16 * MIB)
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

bool subids_find(uint32_t count, struct subids *out)
{
	if (access(UID_MAPPER, X_OK) < 0 || access(GID_MAPPER, X_OK) < 0 ||
	    prctl(PR_GET_NO_NEW_PRIVS, 0L, 0L, 0L, 0L) != 0)
		return false;
	const struct passwd *account = getpwuid(geteuid());

	/* The programs refuse a caller who has changed group, as by newgrp. */
	return account != NULL && account->pw_gid == getegid() &&
	       find_range("/etc/subuid", account, count, &out->uid) &&
	       find_range("/etc/subgid", account, count, &out->gid);
}

static char *decimal(char out[static NUMBER_SIZE], uint32_t n)
{
	snprintf(out, NUMBER_SIZE, "%u", n);
	return out;
}

static int run_mapper(const char *program, pid_t target, uint32_t own,
		      uint32_t first, uint32_t count, struct err *e)
{
	char text[4][NUMBER_SIZE];
	const char *argv[] = {
		program,
		decimal(text[0], (uint32_t)target),
		"0",
		decimal(text[1], own),
		"1",
		"1",
		decimal(text[2], first),
		decimal(text[3], count),
		NULL,
	};
	pid_t pid = -1;
	int status = 0;

	errno = posix_spawn(&pid, program, NULL, NULL, (char **)argv,
			    (char *[]){NULL});
	if (errno != 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		return err_sys(e, "run %s", program);
	if (status != 0)
		return err_set(
			e, ERR_DENIED,
			"%s refused the subordinate ids; without --user root, none are needed",
			program);
	return 0;
}

int subids_map(const struct subids *ids, uint32_t count, pid_t pid,
	       struct err *e)
{
	if (run_mapper(UID_MAPPER, pid, geteuid(), ids->uid, count, e) < 0)
		return -1;
	return run_mapper(GID_MAPPER, pid, getegid(), ids->gid, count, e);
}
