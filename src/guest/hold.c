/*
 * A shell that saw its job stop would put it in the background. So a process
 * is stopped only after its parent, and is continued before it.
 */
#include "guest/hold.h"

#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/reader.h"

#define PASS_US 500
#define IN_ORDER_US 500000 /* a parent may be stuck in the kernel */
#define PATIENCE_US 1000000

struct status {
	uint8_t state;
	pid_t parent;
};

static unsigned holds;
static struct buf stopped = {.cap = 4 * MIB}; /* pids, as they were signalled */

/* One that has gone is a zombie. */
static struct status status_of(pid_t pid)
{
	char path[sizeof("/proc/-2147483648/stat")], room[128];
	uint64_t parent = 0;

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	AUTO(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t n = fd < 0 ? -1 : read(fd, room, sizeof(room));
	struct slice rest = slice_of(room, (size_t)MAX(n, 0));

	while (slice_has(rest, ')'))
		slice_cut(&rest, ')');
	rest = slice_trim(rest);

	struct slice state = slice_cut(&rest, ' ');
	if (state.len != 1 ||
	    !slice_to_u64(slice_cut(&rest, ' '), INT32_MAX, &parent))
		return (struct status){'Z'};
	return (struct status){state.ptr[0], (pid_t)parent};
}

static bool is_stopped(struct status s)
{
	return s.state == 'T' || s.state == 't';
}

static bool is_still(struct status s)
{
	return is_stopped(s) || s.state == 'Z';
}

/* Returns whether all were found still. */
static bool stop_some(bool in_order)
{
	AUTO(closedirp) DIR *proc = dir_list(AT_FDCWD, "/proc");
	bool all_still = true;

	for (const char *name; (name = dir_next(proc)) != NULL;) {
		uint64_t pid = 0;

		if (!slice_to_u64(slice_str(name), INT32_MAX, &pid) || pid < 2)
			continue;
		struct status s = status_of((pid_t)pid);
		all_still &= is_still(s);
		if (is_stopped(s) || (in_order && s.parent > 1 &&
				      !is_still(status_of(s.parent))))
			continue;
		/* A zombie too: only its first thread may have ended. */
		if (kill((pid_t)pid, SIGSTOP) == 0)
			buf_be32(&stopped, (uint32_t)pid);
	}
	return all_still;
}

static uint64_t now_us(void)
{
	struct timespec t;

	clock_gettime(CLOCK_MONOTONIC, &t);
	return (uint64_t)t.tv_sec * 1000000 + (uint64_t)t.tv_nsec / 1000;
}

int hold_take(struct err *e)
{
	uint64_t began = now_us();

	/* Anywhere but at the head of a sandbox, this would stop the host. */
	if (getpid() != 1)
		return err_set(e, ERR_DENIED,
			       "only a first process may pause the rest");
	if (holds++ > 0)
		return 0;
	while (!stop_some(now_us() - began < IN_ORDER_US)) {
		if (now_us() - began > PATIENCE_US) {
			stop_some(false);
			break;
		}
		usleep(PASS_US);
	}
	return 0;
}

void hold_release(void)
{
	struct slice pids = buf_slice(&stopped);

	REQUIRE(holds > 0);
	if (--holds > 0)
		return;
	for (size_t at = pids.len; at > 0; at -= sizeof(uint32_t)) {
		struct reader last =
			rd_new(slice_skip(pids, at - sizeof(uint32_t)));

		kill((pid_t)rd_be32(&last), SIGCONT);
	}
	if (stopped.bad)
		kill(-1, SIGCONT);
	buf_fini(&stopped);
}
