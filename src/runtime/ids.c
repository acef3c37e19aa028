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
#include "base/mem.h"
#include "runtime/path.h"

#define RANGE_AT_REST (RANGES_START + RANGES * IDS_RANGE_LEN)
#define ALL_RANGES_LEN ((uint64_t)(RANGES + 1) * IDS_RANGE_LEN)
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

static int choose(const struct runtime_shape *shape, bool want_subordinate,
		  struct ids *out, struct err *e)
{
	uid_t own = geteuid(), range = 0;
	bool has_ranges = own == 0 && can_give(RANGES_START, ALL_RANGES_LEN);

	if (has_ranges &&
	    range_of(shape->machine.home, shape->tenant, &range, e) < 0)
		return -1;
	if (has_ranges)
		give(out, IDS_FOREIGN, IDS_RANGE_LEN, range, range);
	else if (own == 0 && can_give(IDS_NOBODY, 1))
		give(out, IDS_FOREIGN, 1, IDS_NOBODY, IDS_NOBODY);
	else if (is_real_root(own))
		return err_set(
			e, ERR_DENIED,
			"this user namespace has no id but the host's root to give to a sandbox; run airlock as another user");
	else if (own != 0 && want_subordinate && subids_find(&out->subordinate))
		give(out, IDS_SUBORDINATE, IDS_RANGE_LEN, own, getegid());
	else
		give(out, IDS_OWN, 1, own, getegid());
	return 0;
}

static int choose_on_host(const struct runtime_shape *shape, struct ids *out,
			  struct err *e)
{
	if (parse_user(shape->user, &out->user, e) < 0)
		return -1;
	out->group = out->user;
	out->caller = 0;
	/* Subordinate ids take milliseconds, and only root could use them. */
	return choose(shape, out->user == 0, out, e);
}

/* Any account may use sudo. */
static int choose_on_template(const struct runtime_shape *shape,
			      struct ids *out, struct err *e)
{
	if (template_find_user(shape->template, shape->user, &out->user,
			       &out->group, e) < 0)
		return -1;
	out->caller = RUNTIME_USER_UID;
	if (choose(shape, true, out, e) < 0)
		return -1;
	if (out->count > 1 && MAX(out->user, out->group) >= out->count)
		return err_set(
			e, ERR_LIMIT,
			"its user has uid %u and gid %u, and the namespace runtime has only ids below %u",
			out->user, out->group, IDS_RANGE_LEN);
	return 0;
}

int ids_for_sandbox(const struct runtime_shape *shape, struct ids *out,
		    struct err *e)
{
	return shape->template != NULL ? choose_on_template(shape, out, e)
				       : choose_on_host(shape, out, e);
}

int ids_for_volume(const struct home *home, const char *tenant, struct ids *out,
		   struct err *e)
{
	const struct runtime_shape shape = {.tenant = tenant,
					    .machine.home = home};

	*out = (struct ids){.user = RUNTIME_USER_UID,
			    .group = RUNTIME_USER_UID,
			    .caller = RUNTIME_USER_UID};
	return choose(&shape, true, out, e);
}

int ids_for_vmm(const struct runtime_shape *shape, struct ids *out,
		struct err *e)
{
	*out = (struct ids){.user = RUNTIME_USER_UID};
	if (choose(shape, false, out, e) < 0)
		return -1;
	out->count = 1;
	return 0;
}

struct template_owner ids_template_owner(void)
{
	struct ids ids = {0};
	struct err ignored;

	if (choose(&(struct runtime_shape){0}, true, &ids, &ignored) < 0)
		return (struct template_owner){OWNER_ONE, geteuid(), getegid()};
	if (ids.kind == IDS_SUBORDINATE)
		return (struct template_owner){OWNER_SUBORDINATE,
					       ids.subordinate.uid,
					       ids.subordinate.gid};
	if (ids.count == 1)
		return (struct template_owner){OWNER_ONE, ids.host_uid,
					       ids.host_gid};
	return (struct template_owner){OWNER_RANGE, RANGE_AT_REST,
				       RANGE_AT_REST};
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
		return subids_map(&ids->subordinate, ids->caller, pid, e);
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
static char *loan_map(uid_t from, uid_t to)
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
	return slice_dup(buf_slice(&lines));
}

static int open_mapped(pid_t pid, const char *uids, const char *gids,
		       struct err *e)
{
	AUTO(closep) int process = open_process(pid, e);

	if (process < 0 || knob_write(process, "uid_map", e, "%s", uids) < 0 ||
	    knob_write(process, "gid_map", e, "%s", gids) < 0)
		return -1;
	int fd = openat(process, "ns/user", O_RDONLY | O_CLOEXEC);
	return fd < 0 ? err_sys(e, "open a user namespace") : fd;
}

static int make_namespace(const char *uids, const char *gids, struct err *e)
{
	/* A process keeps its namespace until it is reaped, so it need not
	 * wait. */
	pid_t pid = (pid_t)syscall(SYS_clone, CLONE_NEWUSER, 0L, 0L, 0L, 0L);

	if (pid == 0)
		syscall(SYS_exit, 0);
	if (pid < 0)
		return err_sys(e, "make a user namespace");
	int fd = open_mapped(pid, uids, gids, e);
	waitpid(pid, NULL, __WALL);
	return fd;
}

int ids_lend(const struct ids *ids, uid_t owner, gid_t group, struct err *e)
{
	bool range = ids->count > 1;
	uid_t host_uid = ids->host_uid + (range ? ids->user : 0);
	gid_t host_gid = ids->host_gid + (range ? ids->group : 0);
	AUTO(freep) char *uids = loan_map(owner, host_uid);
	AUTO(freep) char *gids = loan_map(group, host_gid);

	return make_namespace(uids, gids, e);
}

int ids_lend_template(const struct ids *ids, struct err *e)
{
	AUTO(freep)
	char *map = xasprintf("%u %u %u", RANGE_AT_REST, ids->host_uid,
			      IDS_RANGE_LEN);

	return make_namespace(map, map, e);
}
