#include "runtime/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "runtime/cgroup_parent.h"
#include "runtime/path.h"

/* In the sandbox's folder: the version, then a path to a line. */
#define RECORD "cgroups"
#define RECORD_VERSION "airlock cgroups 1"
#define NAME_PREFIX "airlock-"
#define TEXT_MAX (64 * KIB)

#define PIDS_MOST 4194304u /* the kernel's own limit */
#define CPU_PERIOD_US 100000u
#define CPU_QUOTA_LEAST_US 1000u
#define REMOVE_TRIES 100 /* a millisecond apart */
#define FREEZE_WAIT_MS 20
#define FREEZE_WAITS 500

static int limit_memory(const struct cgroup *c, uint64_t bytes, struct err *e)
{
	if (knob_write(c->fd, c->v2 ? "memory.max" : "memory.limit_in_bytes", e,
		       "%" PRIu64, bytes) < 0)
		return -1;
	/* Else the excess would only move to swap, if the kernel has any. */
	if (knob_write(c->fd, c->v2 ? "memory.swap.max" : "memory.swappiness",
		       e, "0") < 0 &&
	    e->sys != ENOENT)
		return -1;
	return 0;
}

static int limit_pids(const struct cgroup *c, uint64_t pids, struct err *e)
{
	/* One more, for the guest. */
	return knob_write(c->fd, "pids.max", e, "%" PRIu64,
			  MIN(pids + 1, PIDS_MOST));
}

static int limit_cpu(const struct cgroup *c, uint64_t millicpus, struct err *e)
{
	uint64_t period_us = CPU_PERIOD_US;

	if (millicpus * period_us / 1000 < CPU_QUOTA_LEAST_US)
		period_us *= 10;
	uint64_t quota_us = millicpus * period_us / 1000;
	if (c->v2)
		return knob_write(c->fd, "cpu.max", e, "%" PRIu64 " %" PRIu64,
				  quota_us, period_us);
	if (knob_write(c->fd, "cpu.cfs_period_us", e, "%" PRIu64, period_us) <
	    0)
		return -1;
	return knob_write(c->fd, "cpu.cfs_quota_us", e, "%" PRIu64, quota_us);
}

static const struct {
	const char *name;
	int (*limit)(const struct cgroup *c, uint64_t amount, struct err *e);
} controllers[CONTROLLER_COUNT] = {
	[CONTROLLER_MEMORY] = {"memory", limit_memory},
	[CONTROLLER_PIDS] = {"pids", limit_pids},
	[CONTROLLER_CPU] = {"cpu", limit_cpu},
};

/* Not by its id alone: another node on this machine may have an older copy. */
static char *path_in(const char *parent, const struct runtime_shape *shape)
{
	return xasprintf("%s/" NAME_PREFIX "%s-%d", parent, shape->id,
			 getpid());
}

/* The path of the sandbox's cgroup for a controller, or NULL. */
static char *choose_path(const struct runtime_shape *shape,
			 const char *controller, struct slice membership,
			 const struct mount_table *table, bool *v2)
{
	AUTO(freep)
	char *parent = shape->cgroup != NULL
			       ? NULL
			       : cgroup_own(membership, controller, table);

	*v2 = parent == NULL;
	if (*v2)
		parent = shape->cgroup != NULL
				 ? xstrdup(shape->cgroup)
				 : cgroup_own(membership, NULL, table);
	if (parent == NULL ||
	    faccessat(AT_FDCWD, parent, W_OK, AT_EACCESS) < 0 ||
	    (*v2 && !cgroup_offer(parent, controller)))
		return NULL;
	return path_in(parent, shape);
}

static int record(int folder, bool first, const char *path, struct err *e)
{
	AUTO(freep)
	char *text =
		xasprintf("%s%s\n", first ? RECORD_VERSION "\n" : "", path);
	AUTO(closep)
	int fd = openat(folder, RECORD,
			O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

	if (fd < 0)
		return err_sys(e, "note a cgroup in the sandbox's folder");
	return fd_write_all(fd, slice_str(text), e);
}

/* Several controllers may share one cgroup. */
static const struct cgroup *find_or_make(struct cgroups *set, const char *path,
					 bool v2, int folder, struct err *e)
{
	for (size_t i = 0; i < set->count; i++)
		if (strcmp(set->made[i].path, path) == 0)
			return &set->made[i];
	if (record(folder, set->count == 0, path, e) < 0)
		return NULL;
	if (mkdir(path, 0755) < 0) {
		err_fill_sys(e, "make %s", path);
		return NULL;
	}
	struct cgroup *c = &set->made[set->count++];
	*c = (struct cgroup){xstrdup(path), -1, v2};
	c->fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (c->fd < 0) {
		err_fill_sys(e, "%s", path);
		return NULL;
	}
	return c;
}

/* Our own may turn out to be of no use; one that the operator names may not. */
static int check_delegated(const char *path, struct err *e)
{
	struct statfs fs;

	if (statfs(path, &fs) < 0 || fs.f_type != CGROUP2_SUPER_MAGIC)
		return err_set(e, ERR_INVALID, "%s is not a cgroup v2 folder",
			       path);
	if (faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) < 0)
		return err_sys(e, "the cgroup %s is not delegated to this user",
			       path);
	return 0;
}

int cgroups_create(struct cgroups *set, const struct runtime_shape *shape,
		   const struct mount_table *table, struct err *e)
{
	const uint64_t amounts[CONTROLLER_COUNT] = {
		[CONTROLLER_MEMORY] = shape->limits.memory_bytes,
		[CONTROLLER_PIDS] = shape->limits.pids,
		[CONTROLLER_CPU] = shape->limits.millicpus,
	};
	AUTO(buf_fini) struct buf membership = buf_new(TEXT_MAX);

	if (shape->cgroup != NULL && check_delegated(shape->cgroup, e) < 0)
		return -1;
	for (size_t i = 0; i < CONTROLLER_COUNT; i++) {
		const char *name = controllers[i].name;
		bool v2 = false;

		if (amounts[i] == 0)
			continue;
		/* Read once: cgroup_offer() may move us. */
		if (buf_len(&membership) == 0 &&
		    file_read(AT_FDCWD, "/proc/self/cgroup", &membership, e) <
			    0)
			return e->sys == ENOENT ? 0 : -1;
		AUTO(freep)
		char *path = choose_path(shape, name, buf_slice(&membership),
					 table, &v2);
		if (path == NULL)
			continue;
		set->of[i] = find_or_make(set, path, v2, shape->folder, e);
		if (set->of[i] == NULL ||
		    controllers[i].limit(set->of[i], amounts[i], e) < 0)
			return err_wrap(e, "limit %s", name);
	}
	return 0;
}

static bool may_move_from(const char *cgroup)
{
	AUTO(freep) char *procs = path_join(cgroup, "cgroup.procs");
	AUTO(freep) char *type = path_join(cgroup, "cgroup.type");

	/* The root has no type. Below a threaded one, none holds processes. */
	return faccessat(AT_FDCWD, cgroup, W_OK, AT_EACCESS) == 0 &&
	       faccessat(AT_FDCWD, procs, W_OK, AT_EACCESS) == 0 &&
	       (access(type, F_OK) < 0 || knob_is(type, "domain"));
}

int cgroups_add_freezer(struct cgroups *set, const struct runtime_shape *shape,
			const struct mount_table *table, struct err *e)
{
	AUTO(buf_fini) struct buf membership = buf_new(TEXT_MAX);
	size_t count = set->count;

	if (cgroups_birthplace(set) >= 0 ||
	    file_read(AT_FDCWD, "/proc/self/cgroup", &membership, e) < 0)
		return 0;

	AUTO(freep)
	char *own = cgroup_own(buf_slice(&membership), NULL, table);
	if (own == NULL || !may_move_from(own))
		return 0;

	AUTO(freep)
	char *path =
		path_in(shape->cgroup != NULL ? shape->cgroup : own, shape);
	/* To be refused one is no failure. */
	if (find_or_make(set, path, true, shape->folder, e) == NULL &&
	    set->count > count)
		return -1;
	return 0;
}

static int await_frozen(int cgroup, struct err *e)
{
	AUTO(closep)
	int events = openat(cgroup, "cgroup.events", O_RDONLY | O_CLOEXEC);
	char text[128];

	for (int i = 0; i < FREEZE_WAITS; i++) {
		ssize_t n = pread(events, text, sizeof(text), 0);

		if (n < 0)
			return err_sys(e, "read cgroup.events");
		if (slice_holds(slice_of(text, (size_t)n), S("frozen 1")))
			return 0;
		poll(&(struct pollfd){events, POLLPRI}, 1, FREEZE_WAIT_MS);
	}
	return err_set(e, ERR_TIMEOUT, "a process is stuck in the kernel");
}

int cgroups_freeze(const struct cgroups *set, bool frozen, struct err *e)
{
	int cgroup = cgroups_birthplace(set);
	struct err why;

	if (cgroup < 0)
		return err_set(e, ERR_NOT_FOUND,
			       "airlock cannot make a cgroup here");
	if (knob_write(cgroup, "cgroup.freeze", e, "%d", frozen) < 0)
		return -1;
	if (!frozen || await_frozen(cgroup, e) == 0)
		return 0;
	if (knob_write(cgroup, "cgroup.freeze", &why, "0") < 0)
		*e = why;
	return err_wrap(e, "freeze the sandbox");
}

int cgroups_limit(const struct cgroups *set, enum controller which,
		  uint64_t amount, struct err *e)
{
	const struct cgroup *c = set->of[which];

	return c == NULL ? 0 : controllers[which].limit(c, amount, e);
}

int cgroups_birthplace(const struct cgroups *set)
{
	for (size_t i = 0; i < set->count; i++)
		if (set->made[i].v2)
			return set->made[i].fd;
	return -1;
}

int cgroups_join(const struct cgroups *set, struct err *e)
{
	for (size_t i = 0; i < set->count; i++)
		if (!set->made[i].v2 &&
		    knob_write(set->made[i].fd, "tasks", e, "0") < 0)
			return err_wrap(e, "join %s", set->made[i].path);
	return 0;
}

bool cgroups_out_of_memory(const struct cgroups *set)
{
	const struct cgroup *c = set->of[CONTROLLER_MEMORY];
	AUTO(buf_fini) struct buf text = buf_new(TEXT_MAX);
	struct err ignored;

	if (c == NULL ||
	    file_read(c->fd, c->v2 ? "memory.events" : "memory.oom_control",
		      &text, &ignored) < 0)
		return false;
	for (struct slice rest = buf_slice(&text); rest.len > 0;) {
		struct slice line = slice_cut(&rest, '\n');

		if (slice_eq(slice_cut(&line, ' '), S("oom_kill")))
			return !slice_eq(line, S("0"));
	}
	return false;
}

void cgroups_remove(struct cgroups *set)
{
	for (size_t i = 0; i < set->count; i++) {
		struct cgroup *c = &set->made[i];

		closep(&c->fd);
		/* A process can be counted for a moment after it is reaped. */
		for (int tries = 0; tries < REMOVE_TRIES; tries++) {
			if (rmdir(c->path) == 0 || errno != EBUSY)
				break;
			nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
		}
		free(c->path);
	}
	*set = (struct cgroups){0};
}

int cgroups_sweep(int folder, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(TEXT_MAX);

	if (file_read(folder, RECORD, &text, e) < 0)
		return e->sys == ENOENT ? 0 : -1;
	struct slice rest = buf_slice(&text);
	if (rest.len > 0 &&
	    !slice_eq(slice_cut(&rest, '\n'), S(RECORD_VERSION)))
		return err_set(
			e, ERR_INVALID,
			"another version of airlock noted these cgroups");
	while (rest.len > 0) {
		AUTO(freep) char *path = slice_dup(slice_cut(&rest, '\n'));

		if (slice_starts(slice_str(basename(path)), S(NAME_PREFIX)) &&
		    rmdir(path) < 0 && errno != ENOENT)
			return err_sys(e, "remove %s", path);
	}
	return 0;
}
