#include "runtime/namespace.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/mem.h"
#include "runtime/birth.h"
#include "runtime/inside.h"

struct sandbox {
	struct runtime base;
	pid_t pid; /* of the guest; 0 once it is reaped */
	int status;
	struct cgroups cgroups;
	int folder; /* the sandbox's own, if it is on a template; or -1 */
};

static struct sandbox *sandbox_of(struct runtime *rt)
{
	return CONTAINER_OF(rt, struct sandbox, base);
}

static bool out_of_memory(struct runtime *rt)
{
	return cgroups_out_of_memory(&sandbox_of(rt)->cgroups);
}

static int freeze(struct runtime *rt, bool frozen, struct err *e)
{
	return cgroups_freeze(&sandbox_of(rt)->cgroups, frozen, e);
}

/* The kernel lets PID 1 be reaped only when all its namespace has gone. */
static void end_guest(struct sandbox *s)
{
	birth_end(&s->pid, s->base.pidfd, &s->status);
}

static struct runtime_end stop(struct runtime *rt)
{
	end_guest(sandbox_of(rt));
	return (struct runtime_end){sandbox_of(rt)->status, out_of_memory(rt)};
}

static void destroy(struct runtime *rt)
{
	struct sandbox *s = sandbox_of(rt);
	struct err e;

	end_guest(s);
	if (s->folder >= 0 && overlay_remove(s->folder, &e) < 0)
		log_say("what the sandbox wrote is left in its folder: %s",
			e.text);
	closep(&s->folder);
	cgroups_remove(&s->cgroups);
	closep(&rt->stream);
	closep(&rt->tcp_listener);
	closep(&rt->dns_socket);
	closep(&rt->pidfd);
	free(s);
}

static void inside_fini(struct inside *in)
{
	rootfs_fini(&in->rootfs);
	closep(&in->stream);
	closep(&in->report);
}

/* Finds another way to hold the limits that no cgroup does, or says so. */
static void settle_limits(struct inside *in, const struct runtime_limits *asked,
			  struct buf *caveats)
{
	const struct cgroup *const *of = in->cgroups->of;
	bool memory = asked->memory_bytes > 0 && !of[CONTROLLER_MEMORY];
	bool cpu = asked->millicpus > 0 && !of[CONTROLLER_CPU];

	if (of[CONTROLLER_PIDS] == NULL)
		in->pids = asked->pids;
	if (in->pids > 0 && in->ids.count > 1 &&
	    (in->ids.user == 0 || in->rootfs.on_template))
		buf_str(caveats,
			"the process limit is enforced only for each user in the sandbox: airlock cannot make a cgroup here\n");
	if (asked->disk_bytes_per_s > 0)
		buf_str(caveats,
			"the disk rate is not enforced: only a microVM has one\n");
	/* Files are held in memory, so this much of the limit can be kept. */
	if (memory && in->rootfs.size_bytes == 0)
		in->rootfs.size_bytes = asked->memory_bytes;
	if (memory || cpu)
		buf_printf(
			caveats,
			"the %s not enforced: airlock cannot make a cgroup here. With systemd, start it under `systemd-run %s--scope -p Delegate=yes`\n",
			!cpu	  ? "memory limit is"
			: !memory ? "CPU limit is"
				  : "memory and CPU limits are",
			geteuid() == 0 ? "" : "--user ");
}

static int plan(struct sandbox *s, struct inside *in,
		const struct runtime_shape *shape, struct err *e)
{
	AUTO(mount_table_fini) struct mount_table table = {0};
	AUTO(buf_fini) struct buf on_mounts = buf_new(MIB);
	struct buf caveats =
		buf_over(s->base.caveats, sizeof(s->base.caveats) - 1);

	if (ids_for_sandbox(shape, &in->ids, e) < 0 ||
	    mount_table_read(&table, e) < 0 ||
	    rootfs_plan(&in->rootfs, shape, &in->ids, &table, &on_mounts, e) <
		    0 ||
	    cgroups_create(&s->cgroups, shape, &table, e) < 0 ||
	    (shape->may_freeze &&
	     cgroups_add_freezer(&s->cgroups, shape, &table, e) < 0))
		return -1;
	settle_limits(in, &shape->limits, &caveats);
	buf_put(&caveats, slice_head(buf_slice(&on_mounts),
				     caveats.cap - buf_len(&caveats)));
	s->base.uid = in->ids.user;
	s->base.one_id = in->ids.count == 1;
	return 0;
}

static int await_guest(struct sandbox *s, int report, struct err *e)
{
	int fds[] = {-1, -1};
	int result = birth_await(report, fds, ARRAY_LEN(fds), e);

	s->base.tcp_listener = fds[0];
	s->base.dns_socket = fds[1];
	if (result < 0 && stop(&s->base).out_of_memory)
		return err_set(e, ERR_LIMIT,
			       "the memory limit is too low for it to start");
	return result;
}

static int start(struct sandbox *s, const struct runtime_shape *shape,
		 struct err *e)
{
	AUTO(inside_fini)
	struct inside in = {.cgroups = &s->cgroups, .stream = -1, .report = -1};
	AUTO(closep) int report = -1;

	if (shape->template != NULL &&
	    (s->folder = fcntl(shape->folder, F_DUPFD_CLOEXEC, 0)) < 0)
		return err_sys(e, "hold its folder");
	if (plan(s, &in, shape, e) < 0 ||
	    birth_pair(SOCK_STREAM | SOCK_NONBLOCK, &s->base.stream, &in.stream,
		       e) < 0 ||
	    birth_pair(SOCK_SEQPACKET, &report, &in.report, e) < 0)
		return -1;

	/* The child makes the other namespaces while we map its ids. */
	pid_t pid =
		birth_fork(CLONE_NEWUSER | CLONE_NEWPID,
			   cgroups_birthplace(&s->cgroups), &s->base.pidfd, e);
	if (pid == 0) {
		closep(&report);
		inside_main(&in);
	}
	if (pid < 0)
		return -1;
	s->pid = pid;
	inside_fini(&in);
	if (in.ids.kind != IDS_OWN) {
		if (ids_grant(&in.ids, pid, e) < 0)
			return err_wrap(e, "map its ids");
		/* If it has already failed, its report says why. */
		(void)send(report, "", 1, MSG_NOSIGNAL);
	}
	return await_guest(s, report, e);
}

static int prepare(const struct runtime_shape *shape, struct runtime **out,
		   struct err *e)
{
	struct sandbox *s = NEW(struct sandbox);

	s->base = (struct runtime){.ops = &namespace_runtime,
				   .stream = -1,
				   .tcp_listener = -1,
				   .dns_socket = -1,
				   .pidfd = -1};
	s->base.cgroups = &s->cgroups;
	s->folder = -1;
	if (start(s, shape, e) < 0) {
		destroy(&s->base);
		return err_wrap(e, "cannot make the sandbox");
	}
	*out = &s->base;
	return 0;
}

static int sweep(int folder, struct err *e)
{
	return cgroups_sweep(folder, e) < 0 ? -1 : overlay_remove(folder, e);
}

const struct runtime_ops namespace_runtime = {
	.name = "namespace",
	.prepare = prepare,
	.out_of_memory = out_of_memory,
	.freeze = freeze,
	.stop = stop,
	.destroy = destroy,
	.sweep = sweep,
};
