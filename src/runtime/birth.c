#include "runtime/birth.h"

#include <errno.h>
#include <linux/capability.h>
#include <linux/sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/restriction.h"

#define REPORT_TIMEOUT_S 60

union rights {
	struct cmsghdr header;
	char room[CMSG_SPACE(BIRTH_FDS_MAX * sizeof(int))];
};

int birth_pair(int type, int *ours, int *theirs, struct err *e)
{
	int pair[2];

	if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, pair) < 0)
		return err_sys(e, "make a socket pair");
	*ours = pair[0];
	*theirs = pair[1];
	return 0;
}

pid_t birth_fork(uint64_t namespaces, int cgroup, int *pidfd, struct err *e)
{
	uint64_t flags = namespaces | CLONE_PIDFD;
	struct clone_args args = {.flags = flags | CLONE_INTO_CGROUP,
				  .pidfd = (uintptr_t)pidfd,
				  .exit_signal = SIGCHLD,
				  .cgroup = (unsigned)cgroup};
	/* Containers that allow namespaces may still refuse clone3(). */
	long pid = cgroup >= 0 ? syscall(SYS_clone3, &args, sizeof(args))
			       : syscall(SYS_clone, flags | SIGCHLD, 0L, pidfd,
					 0L, 0L);

	if (pid >= 0)
		return (pid_t)pid;
	*pidfd = -1;
	err_fill_sys(e, "make a %s namespace",
		     namespaces & CLONE_NEWUSER ? "user" : "pid");
	if (namespaces & CLONE_NEWUSER && e->sys != EAGAIN && e->sys != ENOMEM)
		restriction_explain(e);
	return -1;
}

/* The kernel lets PID 1 be reaped only when all its namespace has gone. */
void birth_end(pid_t *pid, int pidfd, int *status)
{
	if (*pid == 0)
		return;
	syscall(SYS_pidfd_send_signal, pidfd, SIGKILL, NULL, 0);
	TEMP_FAILURE_RETRY(waitpid(*pid, status, 0));
	*pid = 0;
}

int birth_send(int socket, const struct birth_report *report, const int *fds,
	       size_t count)
{
	union rights rights = {.room = {0}};
	struct iovec body = {(void *)report, sizeof(*report)};
	struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1};

	REQUIRE(count <= BIRTH_FDS_MAX);
	if (count > 0) {
		message.msg_control = &rights;
		message.msg_controllen = CMSG_SPACE(count * sizeof(int));
		rights.header.cmsg_len = CMSG_LEN(count * sizeof(int));
		rights.header.cmsg_level = SOL_SOCKET;
		rights.header.cmsg_type = SCM_RIGHTS;
		memcpy(rights.room + CMSG_LEN(0), fds, count * sizeof(int));
	}
	return sendmsg(socket, &message, MSG_NOSIGNAL) < 0 ? -1 : 0;
}

/* Returns 1 for a report, 0 at the end of them, or -1 for a failure. */
static int receive(int socket, int *fds, size_t count, struct err *e)
{
	struct birth_report report;
	union rights rights = {.room = {0}};
	struct iovec body = {&report, sizeof(report)};
	struct msghdr message = {.msg_iov = &body,
				 .msg_iovlen = 1,
				 .msg_control = &rights,
				 .msg_controllen = sizeof(rights)};
	ssize_t len =
		TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));

	if (len <= 0)
		return len == 0 ? 0
				: err_sys(e, "wait for the sandbox to start");
	REQUIRE(len == sizeof(report));
	if (report.failed) {
		*e = report.error;
		if (report.by_restriction)
			restriction_explain(e);
		return -1;
	}
	if (rights.header.cmsg_len != CMSG_LEN(count * sizeof(int)))
		return err_set(e, ERR_LIMIT, "too many open files");
	memcpy(fds, rights.room + CMSG_LEN(0), count * sizeof(int));
	return 1;
}

int birth_await(int socket, int *fds, size_t count, struct err *e)
{
	struct timeval timeout = {.tv_sec = REPORT_TIMEOUT_S};
	bool reported = false;
	int result;

	if (setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &timeout,
		       sizeof(timeout)) < 0)
		return err_sys(e, "set a timeout");
	while ((result = receive(socket, fds, count, e)) > 0)
		reported = true;
	if (result == 0 && !reported)
		return err_set(e, ERR_FAILED, "its first process was killed");
	return result;
}

int birth_drop_capabilities(uint32_t kept, struct err *e)
{
	struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {
		{.effective = kept, .permitted = kept}};

	for (unsigned long cap = 0;; cap++) {
		if ((cap < 32 && kept & 1u << cap) ||
		    prctl(PR_CAPBSET_DROP, cap) == 0)
			continue;
		if (errno != EINVAL || cap <= CAP_AUDIT_READ)
			return err_sys(e, "give up capability %lu", cap);
		break;
	}
	if (syscall(SYS_capset, &header, sets) < 0)
		return err_sys(e, "give up capabilities");
	return 0;
}

int birth_leave_host(struct err *e)
{
	/* This stacks the old root on the new, and then drops it. */
	if (syscall(SYS_pivot_root, ".", ".") < 0 ||
	    umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
		return err_sys(e, "leave the host's file system");
	return 0;
}

void birth_reset_signals(void)
{
	sigset_t none;

	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}
