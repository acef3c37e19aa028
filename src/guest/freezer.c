/*
 * A cgroup freezes with all that is below it, and we must go on running. So on
 * the way from the root down to our own, each cgroup to the side is frozen, and
 * the processes met are moved into a pen, which is one more of those.
 */
#include "guest/freezer.h"

#include <errno.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"

#define CGROUPS "/sys/fs/cgroup"
#define PEN "airlock-frozen"
#define PROCS "cgroup.procs"
#define FREEZE "cgroup.freeze"
#define FROZEN_MAX 256
#define LIST_MAX (4 * MIB)
#define SWEEPS_MAX 100
#define WAIT_MS 20
#define WAITS_MAX 500

static struct {
	int fd;
	bool is_pen;
} frozen[FROZEN_MAX];
static size_t frozen_count;

/* Returns -1 and errno. */
static int set(int cgroup, const char *knob, struct slice value)
{
	AUTO(closep) int fd = openat(cgroup, knob, O_WRONLY | O_CLOEXEC);

	return fd < 0 || write(fd, value.ptr, value.len) < 0 ? -1 : 0;
}

static bool says(int cgroup, const char *knob, struct slice words)
{
	AUTO(buf_fini) struct buf text = buf_new(4 * KIB);
	struct err ignored;

	return file_read(cgroup, knob, &text, &ignored) == 0 &&
	       slice_holds(buf_slice(&text), words);
}

/* Takes the descriptor. */
static int freeze(int cgroup, bool is_pen, struct err *e)
{
	if (frozen_count == FROZEN_MAX) {
		close(cgroup);
		return err_set(e, ERR_LIMIT, "there are too many cgroups");
	}
	frozen[frozen_count].fd = cgroup;
	frozen[frozen_count++].is_pen = is_pen;
	if (set(cgroup, FREEZE, S("1")) < 0)
		return err_sys(e, "freeze a cgroup");
	return 0;
}

static int freeze_children(int dir, struct slice spared, struct err *e)
{
	AUTO(closedirp) DIR *list = dir_list(dir, ".");

	if (list == NULL)
		return err_sys(e, "list cgroups");
	for (const char *name; (name = dir_next(list)) != NULL;) {
		AUTO(closep) int child = openat(dir, name, DIR_OPEN);

		if (child >= 0 && !slice_eq(slice_str(name), spared) &&
		    !says(child, FREEZE, S("1")) &&
		    freeze(TAKE_FD(child), false, e) < 0)
			return -1;
	}
	return 0;
}

/* A line each. Ours is left out, as is one that we have no number for. */
static int list_others(int cgroup, struct buf *out, struct err *e)
{
	AUTO(buf_fini) struct buf all = buf_new(LIST_MAX);

	buf_clear(out);
	if (file_read(cgroup, PROCS, &all, e) < 0)
		return -1;
	for (struct slice rest = buf_slice(&all); rest.len > 0;) {
		struct slice pid = slice_cut(&rest, '\n');

		if (!slice_eq(pid, S("1")) && !slice_eq(pid, S("0")))
			buf_printf(out, "%.*s\n", SLICE_FMT(pid));
	}
	return 0;
}

/* One that will not move has ended, or is found by the next sweep. */
static void move_all(struct slice pids, int to)
{
	while (pids.len > 0)
		set(to, PROCS, slice_cut(&pids, '\n'));
}

static int pen_processes(int dir, struct err *e)
{
	AUTO(buf_fini) struct buf pids = buf_new(LIST_MAX);
	int pen = -1;

	for (int sweep = 0; sweep < SWEEPS_MAX; sweep++) {
		if (list_others(dir, &pids, e) < 0)
			return -1;
		if (buf_len(&pids) == 0)
			return 0;
		if (sweep == 0) {
			if ((mkdirat(dir, PEN, 0755) < 0 && errno != EEXIST) ||
			    (pen = openat(dir, PEN, DIR_OPEN)) < 0)
				return err_sys(e, "make a cgroup");
			if (freeze(pen, true, e) < 0)
				return -1;
		}
		move_all(buf_slice(&pids), pen);
		if (sweep > 0)
			usleep(WAIT_MS * 1000); /* one is exiting */
	}
	return err_set(e, ERR_FAILED, "some cannot be moved to a cgroup");
}

static int await_frozen(struct err *e)
{
	int waits = 0;

	for (size_t i = 0; i < frozen_count; i++) {
		AUTO(closep)
		int events = openat(frozen[i].fd, "cgroup.events",
				    O_RDONLY | O_CLOEXEC);
		char text[128];
		ssize_t n;

		/* A cgroup that cannot be read has been removed. */
		while ((n = pread(events, text, sizeof(text), 0)) > 0 &&
		       !slice_holds(slice_of(text, (size_t)n), S("frozen 1"))) {
			if (waits++ == WAITS_MAX)
				return err_set(e, ERR_TIMEOUT,
					       "one is stuck in the kernel");
			poll(&(struct pollfd){events, POLLPRI}, 1, WAIT_MS);
		}
	}
	return 0;
}

/* Below CGROUPS, with no slash before it. */
static int find_own(struct buf *text, struct slice *path, struct err *e)
{
	if (file_read(AT_FDCWD, "/proc/self/cgroup", text, e) < 0)
		return -1;
	for (struct slice rest = buf_slice(text); rest.len > 0;) {
		struct slice line = slice_cut(&rest, '\n');

		if (slice_starts(line, S("0::/"))) {
			*path = slice_skip(line, strlen("0::/"));
			return 0;
		}
	}
	return err_set(e, ERR_FAILED, "the guest is in no cgroup");
}

int freezer_freeze(struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(64 * KIB);
	AUTO(closep) int dir = open(CGROUPS, DIR_OPEN);
	struct slice path;

	if (find_own(&text, &path, e) < 0)
		return -1;
	while (dir >= 0) {
		struct slice next = slice_cut(&path, '/');

		if (freeze_children(dir, next, e) < 0 ||
		    pen_processes(dir, e) < 0)
			return -1;
		if (next.len == 0)
			return await_frozen(e);

		AUTO(freep) char *name = slice_dup(next);
		AUTO(closep) int above = dir;
		dir = openat(above, name, DIR_OPEN);
	}
	return err_sys(e, "open a cgroup in " CGROUPS);
}

static void empty_pen(int pen)
{
	AUTO(buf_fini) struct buf pids = buf_new(LIST_MAX);
	AUTO(closep) int home = openat(pen, "..", DIR_OPEN);
	struct err ignored;

	if (list_others(pen, &pids, &ignored) == 0)
		move_all(buf_slice(&pids), home);
	set(pen, FREEZE, S("0")); /* for any that is left */
	unlinkat(home, PEN, AT_REMOVEDIR);
}

void freezer_thaw(void)
{
	while (frozen_count > 0) {
		AUTO(closep) int cgroup = frozen[--frozen_count].fd;

		if (frozen[frozen_count].is_pen)
			empty_pen(cgroup);
		else
			set(cgroup, FREEZE, S("0"));
	}
}
