#include "runtime/ids.h"

#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "runtime/path.h"
#include "runtime/runtime.h"

/* Above the ids that useradd and systemd hand out, and below 2^31. */
#define RANGES_START 0x70000000u
#define RANGES 4093
#define RANGE_LEN 65536u
#define NOBODY_ID 65534
#define MAP_MAX (16 * KIB)
#define PROC_PATH_SIZE 64

static int parse_user(const char *user, uid_t *out, struct err *e)
{
	if (user == NULL || !strcmp(user, "user") || !strcmp(user, "1000"))
		*out = RUNTIME_USER_UID;
	else if (!strcmp(user, "root") || !strcmp(user, "0"))
		*out = 0;
	else
		return err_set(
			e, ERR_NOT_FOUND,
			"the host template has no user \"%s\"; use \"user\" or \"root\"",
			user);
	return 0;
}

static uid_t range_of(const char *tenant)
{
	uint32_t hash = 0;

	for (const char *c = tenant; c != NULL && *c != '\0'; c++)
		hash = (hash * 257 + (uint8_t)*c) % RANGES;
	return RANGES_START + hash * RANGE_LEN;
}

static uint64_t next_number(struct slice *line)
{
	uint64_t n = 0;

	*line = slice_trim(*line);
	return slice_to_u64(slice_cut(line, ' '), UINT32_MAX, &n) ? n : 0;
}

/* Root in a container has only some ids to give. */
static bool can_give(uint64_t first, uint64_t count)
{
	AUTO(buf_fini) struct buf map = buf_new(MAP_MAX);
	struct err ignored;

	if (file_read(AT_FDCWD, "/proc/self/uid_map", &map, &ignored) < 0)
		return false;
	for (struct slice rest = buf_slice(&map); rest.len > 0;) {
		struct slice line = slice_cut(&rest, '\n');
		uint64_t start = next_number(&line);

		next_number(&line);
		if (start <= first &&
		    first + count <= start + next_number(&line))
			return true;
	}
	return false;
}

/* Whatever the namespace calls it, the owner of /proc is the real root. */
static bool is_real_root(uid_t uid)
{
	struct stat st;

	return stat("/proc", &st) < 0 || st.st_uid == uid;
}

static void give(struct ids *ids, enum ids_kind kind, uint32_t count, uid_t uid,
		 gid_t gid)
{
	ids->kind = kind;
	ids->first = count > 1 ? 0 : ids->user;
	ids->count = count;
	ids->host_uid = uid;
	ids->host_gid = gid;
}

int ids_choose(const char *user, const char *tenant, struct ids *out,
	       struct err *e)
{
	uid_t own = geteuid(), range = range_of(tenant);

	if (parse_user(user, &out->user, e) < 0)
		return -1;
	if (own == 0 && can_give(range, RANGE_LEN))
		give(out, IDS_FOREIGN, RANGE_LEN, range, range);
	else if (own == 0 && can_give(NOBODY_ID, 1))
		give(out, IDS_FOREIGN, 1, NOBODY_ID, NOBODY_ID);
	else if (is_real_root(own))
		return err_set(
			e, ERR_DENIED,
			"this user namespace has no id but the host's root to give to a sandbox; run airlock as another user");
	/* Mapping them takes milliseconds, and only root could use them. */
	else if (own != 0 && out->user == 0 &&
		 subids_find(RANGE_LEN - 1, &out->subordinate))
		give(out, IDS_SUBORDINATE, RANGE_LEN, own, getegid());
	else
		give(out, IDS_OWN, 1, own, getegid());
	return 0;
}

static int open_process(pid_t pid, struct err *e)
{
	char path[PROC_PATH_SIZE];

	snprintf(path, sizeof(path), "/proc/%d", pid);
	int fd = open(path, O_PATH | O_CLOEXEC);
	return fd < 0 ? err_sys(e, "%s", path) : fd;
}

static int write_maps(const struct ids *ids, int process, struct err *e)
{
	if (knob_write(process, "uid_map", e, "%u %u %u", ids->first,
		       ids->host_uid, ids->count) < 0)
		return -1;
	return knob_write(process, "gid_map", e, "%u %u %u", ids->first,
			  ids->host_gid, ids->count);
}

int ids_grant(const struct ids *ids, pid_t pid, struct err *e)
{
	if (ids->kind == IDS_SUBORDINATE)
		return subids_map(&ids->subordinate, ids->count - 1, pid, e);
	AUTO(closep) int process = open_process(pid, e);

	return process < 0 ? -1 : write_maps(ids, process, e);
}

static int map_own(const struct ids *ids, struct err *e)
{
	AUTO(closep) int self = open("/proc/self", O_PATH | O_CLOEXEC);

	/* The maps of a process that cannot be dumped belong to root. */
	if (self < 0 || prctl(PR_SET_DUMPABLE, 1L) < 0)
		return err_sys(e, "/proc/self");
	if (knob_write(self, "setgroups", e, "deny") < 0)
		return -1;
	return write_maps(ids, self, e);
}

int ids_assume(const struct ids *ids, struct err *e)
{
	uid_t id = ids->first;

	if (ids->kind == IDS_OWN)
		return map_own(ids, e);
	if (setgroups(0, NULL) < 0 || setresgid(id, id, id) < 0 ||
	    setresuid(id, id, id) < 0)
		return err_sys(e, "take the sandbox's ids");
	return 0;
}

/*
 * Every other owner stays itself, whom nothing inside can become. Left out, it
 * would make files that are the user's, but for their group, unwritable.
 */
static int write_loan(int process, const char *map, uid_t from, uid_t to,
		      struct err *e)
{
	char room[PROC_PATH_SIZE * 2];
	struct buf lines = buf_over(room, sizeof(room));
	uid_t end = MIN(to, RANGES_START);

	buf_printf(&lines, "%u %u 1\n", from, to);
	if (from > 0)
		buf_printf(&lines, "0 0 %u\n", MIN(from, end));
	if (from < end - 1)
		buf_printf(&lines, "%u %u %u\n", from + 1, from + 1,
			   end - from - 1);
	return knob_write(process, map, e, "%.*s",
			  SLICE_FMT(buf_slice(&lines)));
}

static int open_loan(const struct ids *ids, pid_t pid, uid_t owner, gid_t group,
		     struct err *e)
{
	AUTO(closep) int process = open_process(pid, e);
	uid_t to = ids->host_uid + (ids->user - ids->first);

	if (process < 0 || write_loan(process, "uid_map", owner, to, e) < 0 ||
	    write_loan(process, "gid_map", group, to, e) < 0)
		return -1;
	int fd = openat(process, "ns/user", O_RDONLY | O_CLOEXEC);
	return fd < 0 ? err_sys(e, "open a user namespace") : fd;
}

int ids_lend(const struct ids *ids, uid_t owner, gid_t group, struct err *e)
{
	/* A process keeps its namespace until it is reaped, so it need not
	 * wait. */
	pid_t pid = (pid_t)syscall(SYS_clone, CLONE_NEWUSER, 0L, 0L, 0L, 0L);

	if (pid == 0)
		syscall(SYS_exit, 0);
	if (pid < 0)
		return err_sys(e, "make a user namespace");
	int fd = open_loan(ids, pid, owner, group, e);
	waitpid(pid, NULL, __WALL);
	return fd;
}
