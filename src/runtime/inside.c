#include "runtime/inside.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/close_range.h>
#include <linux/filter.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/jail.h"
#include "base/mem.h"
#include "runtime/birth.h"
#include "runtime/guest_filter.h"
#include "runtime/host_template.h"
#include "runtime/path.h"

#define GUEST_STREAM_FD 3
#define GUEST_UPPER_FD 4
#define INOTIFY_SHARES 4

/* What root keeps: power over the sandbox's own files, ids and processes. */
#define ROOT_CAPABILITIES                                                      \
	(1u << CAP_CHOWN | 1u << CAP_DAC_OVERRIDE | 1u << CAP_FOWNER |         \
	 1u << CAP_FSETID | 1u << CAP_KILL | 1u << CAP_SETGID |                \
	 1u << CAP_SETUID)

static int take_ids(const struct inside *in, struct err *e)
{
	char mapped = 0;

	if (in->ids.kind != IDS_OWN && read(in->report, &mapped, 1) != 1)
		return err_set(e, ERR_FAILED, "the keeper has gone");
	return ids_assume(&in->ids, e);
}

/* What a sandbox takes of these is charged to the operator as well. */
static int share_allowance(const char *name, struct err *e)
{
	AUTO(freep)
	char *hosts = xasprintf("/proc/sys/fs/inotify/max_user_%s", name);
	AUTO(freep)
	char *ours = xasprintf("/proc/sys/user/max_inotify_%s", name);
	AUTO(buf_fini) struct buf text = buf_new(KIB);
	uint64_t most = 0;

	if (file_read(AT_FDCWD, hosts, &text, e) < 0)
		return e->sys == ENOENT ? 0 : -1;
	struct slice line = buf_slice(&text);
	if (!slice_to_u64(slice_cut(&line, '\n'), INT_MAX, &most))
		return err_set(e, ERR_FAILED, "%s holds no number", hosts);
	return knob_write(AT_FDCWD, ours, e, "%d",
			  (int)(most / INOTIFY_SHARES));
}

/* The first uses of our capabilities, which a security module may refuse. */
static int enter_namespaces(struct inside *in, struct network_sockets *sockets,
			    struct err *e)
{
	if (unshare(CLONE_NEWCGROUP | CLONE_NEWIPC | CLONE_NEWNS |
		    CLONE_NEWUTS) < 0)
		return err_sys(e, "make namespaces");
	if (sethostname(TEMPLATE_HOST_NAME, strlen(TEMPLATE_HOST_NAME)) < 0 ||
	    setdomainname("", 0) < 0)
		return err_sys(e, "name the sandbox");
	if (network_enter(sockets, e) < 0)
		return -1;
	/* The filter refuses them too; either guard would be enough. */
	if (knob_write(AT_FDCWD, "/proc/sys/user/max_user_namespaces", e, "0") <
	    0)
		return -1;
	if (share_allowance("instances", e) < 0 ||
	    share_allowance("watches", e) < 0 ||
	    rootfs_open(&in->rootfs, &in->ids, e) < 0)
		return -1;
	return take_ids(in, e);
}

static int set_limits(const struct inside *in, struct err *e)
{
	/* It counts by user and namespace; the guest may be that user too. */
	rlim_t most = (rlim_t)in->pids + (in->ids.user == in->ids.first);
	struct rlimit pids = {0};

	if (setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) < 0 ||
	    getrlimit(RLIMIT_NPROC, &pids) < 0)
		return err_sys(e, "set resource limits");
	pids.rlim_cur = pids.rlim_max = MIN(most, pids.rlim_max);
	if (in->pids > 0 && setrlimit(RLIMIT_NPROC, &pids) < 0)
		return err_sys(e, "limit processes");
	return 0;
}

/*
 * A template's set-id programs work, where there are ids to set: they can give
 * no more than the sandbox's root has, and every mount of the host's is nosuid.
 * That is why the filters are loaded while we still have CAP_SYS_ADMIN.
 */
static int confine(const struct inside *in, struct err *e)
{
	bool set_id_works = in->rootfs.on_template && in->ids.count > 1;

	if (set_limits(in, e) < 0)
		return -1;
	if (!set_id_works && prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0)
		return err_sys(e, "give up new privileges");
	if (in->rootfs.writes_to_host &&
	    jail_load_filter(set_id_filter, ARRAY_LEN(set_id_filter), e) < 0)
		return -1;
	if (jail_load_filter(guest_filter, ARRAY_LEN(guest_filter), e) < 0)
		return -1;
	return birth_drop_capabilities(
		in->ids.first == 0 ? ROOT_CAPABILITIES : 0, e);
}

/*
 * The kernel counts descriptors in flight for each user of the host, and lets
 * nobody send more once the count is over the sender's soft limit. We and our
 * other programs send under the hard limit, so a sandbox gets half of it.
 */
static int halve_descriptors(struct rlimit callers, struct err *e)
{
	rlim_t most = callers.rlim_max / 2;
	struct rlimit half = {MIN(callers.rlim_cur, most), most};

	if (setrlimit(RLIMIT_NOFILE, &half) < 0)
		return err_sys(e, "limit descriptors");
	return 0;
}

static int tie_to_keeper(const struct inside *in,
			 const struct network_sockets *sockets, struct err *e)
{
	const int fds[] = {sockets->tcp_listener, sockets->dns_socket};
	struct rlimit callers;

	if (getrlimit(RLIMIT_NOFILE, &callers) < 0 ||
	    setrlimit(RLIMIT_NOFILE,
		      &(struct rlimit){callers.rlim_max, callers.rlim_max}) < 0)
		return err_sys(e, "raise the limit on descriptors");
	/* In this order: if it is already dead, the report fails. */
	if (prctl(PR_SET_PDEATHSIG, (long)SIGKILL) < 0 ||
	    birth_send(in->report, &(struct birth_report){0}, fds,
		       ARRAY_LEN(fds)) < 0)
		return err_sys(e, "report to the keeper");
	return halve_descriptors(callers, e);
}

static int arrange_descriptors(struct inside *in, struct err *e)
{
	bool has_upper = in->rootfs.on_template;
	int spare = (has_upper ? GUEST_UPPER_FD : GUEST_STREAM_FD) + 1;
	int report = fcntl(in->report, F_DUPFD_CLOEXEC, spare);
	int stream = fcntl(in->stream, F_DUPFD_CLOEXEC, spare);
	int upper =
		has_upper ? fcntl(in->rootfs.upper, F_DUPFD_CLOEXEC, spare) : 0;

	if (report < 0 || stream < 0 || upper < 0)
		return err_sys(e, "arrange the guest's descriptors");
	in->report = report;
	for (int fd = 0; fd < GUEST_STREAM_FD; fd++) {
		close(fd);
		if (open("/dev/null", O_RDWR) != fd)
			return err_sys(e, "/dev/null");
	}
	if (dup2(stream, GUEST_STREAM_FD) < 0 ||
	    (has_upper && dup2(upper, GUEST_UPPER_FD) < 0) ||
	    syscall(SYS_close_range, spare, ~0u, CLOSE_RANGE_CLOEXEC) < 0)
		return err_sys(e, "close the host's descriptors");
	return 0;
}

/* Returns only on failure. */
static void become_guest(struct inside *in, struct birth_report *report)
{
	struct network_sockets sockets = {-1, -1};
	struct err *e = &report->error;

	if (setsid() < 0) {
		err_fill_sys(e, "leave the terminal");
		return;
	}
	if (cgroups_join(in->cgroups, e) < 0)
		return;
	if (enter_namespaces(in, &sockets, e) < 0) {
		report->by_restriction = e->sys == EPERM || e->sys == EACCES;
		return;
	}
	if (rootfs_enter(&in->rootfs, &in->ids, e) < 0) {
		report->by_restriction = e->sys == EPERM;
		return;
	}
	if (confine(in, e) < 0 || tie_to_keeper(in, &sockets, e) < 0 ||
	    arrange_descriptors(in, e) < 0)
		return;
	birth_reset_signals();
	execve(ROOTFS_GUEST, (char *[]){basename(ROOTFS_GUEST), NULL},
	       (char *[]){NULL});
	err_fill_sys(e, "execute the guest");
}

void inside_main(struct inside *in)
{
	struct birth_report report = {.failed = true};

	become_guest(in, &report);
	birth_send(in->report, &report, NULL, 0);
	_exit(1);
}
