#include "base/jail.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/jail_filter.h"
#include "base/landlock.h"
#include "base/sanitized.h"

/* Just below the sandboxes' ids, and no account's. */
#define JAIL_ID 0x6fffffff
#define NOBODY_ID 65534

static bool jailed;

#if SANITIZED
#include <sanitizer/lsan_interface.h>

/* The leak check traces the process and reads /proc, as a jailed one cannot. */
int __lsan_is_turned_off(void)
{
	return jailed;
}
#endif

static int limit(unsigned resource, rlim_t most)
{
	struct rlimit now;

	if (getrlimit(resource, &now) < 0)
		return -1;
	most = MIN(most, now.rlim_max);
	return setrlimit(resource, &(struct rlimit){most, most});
}

static int apply_limits(const struct jail_limits *limits, struct err *e)
{
	if (!SANITIZED && limit(RLIMIT_AS, limits->memory_bytes) < 0)
		return err_sys(e, "limit memory");
	if (limit(RLIMIT_NOFILE, limits->descriptors) < 0 ||
	    limit(RLIMIT_CORE, 0) < 0)
		return err_sys(e, "set resource limits");
	return 0;
}

static int leave_root(struct err *e)
{
	static const uid_t ids[] = {JAIL_ID, NOBODY_ID};
	struct stat proc;

	for (size_t i = 0; i < ARRAY_LEN(ids); i++) {
		uid_t id = ids[i];

		if (setresgid(id, id, id) == 0 && setgroups(0, NULL) == 0 &&
		    setresuid(id, id, id) == 0)
			return 0;
		if (errno != EINVAL)
			return err_sys(e, "give up root");
	}
	/*
	 * Neither exists, so this is a user namespace, whose 0 may be anyone.
	 * Whatever it calls the host's root, that is who owns /proc.
	 */
	if (stat("/proc/version", &proc) < 0)
		return err_sys(e, "give up root: /proc");
	if (proc.st_uid == 0)
		return err_set(
			e, ERR_DENIED,
			"this user namespace has no id but the host's root");
	return 0;
}

static int drop_privilege(struct err *e)
{
	struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};

	if (geteuid() == 0 && leave_root(e) < 0)
		return -1;
	if (syscall(SYS_capset, &header, none) < 0 ||
	    prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0)
		return err_sys(e, "give up capabilities");
	return 0;
}

int jail_load_filter(const struct sock_filter *filter, unsigned short len,
		     struct err *e)
{
	struct sock_fprog program = {len, (struct sock_filter *)filter};

	if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) < 0)
		return err_sys(e, "load the seccomp filter");
	return 0;
}

static bool is_udp(int fd)
{
	int protocol = 0;
	socklen_t len = sizeof(protocol);

	return getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &len) == 0 &&
	       protocol == IPPROTO_UDP;
}

static int enter(const struct jail_limits *limits, struct err *e)
{
	pid_t parent = getppid();

	REQUIRE(!jailed && limits->descriptors <= JAIL_DESCRIPTORS_MAX);
	jailed = true;
	if (apply_limits(limits, e) < 0 || drop_privilege(e) < 0)
		return -1;
	/* Only now, because changing ids resets both. */
	if (prctl(PR_SET_DUMPABLE, 0L) < 0 ||
	    prctl(PR_SET_PDEATHSIG, (long)SIGKILL) < 0)
		return err_sys(e, "protect the process");
	if (getppid() != parent)
		return err_set(e, ERR_FAILED, "the parent process has gone");
	if (landlock_deny_all(e) < 0)
		return -1;
	return jail_load_filter(jail_filter, ARRAY_LEN(jail_filter), e);
}

int jail_enter(const struct jail_limits *limits, struct err *e)
{
	if (!is_udp(JAIL_UDP_FD))
		return err_set(e, ERR_INVALID, "descriptor %d is no UDP socket",
			       JAIL_UDP_FD);
	return enter(limits, e);
}

int jail_enter_sendless(const struct jail_limits *limits, struct err *e)
{
	int null = open("/dev/null", O_RDONLY | O_CLOEXEC);

	if (null < 0 || dup2(null, JAIL_UDP_FD) < 0)
		return err_sys(e, "/dev/null");
	if (null != JAIL_UDP_FD)
		close(null);
	return enter(limits, e);
}

int jail_enter_daemon(struct err *e)
{
	if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0)
		return err_sys(e, "give up new privileges");
	if (SANITIZED)
		return jail_load_filter(sanitized_daemon_filter,
					ARRAY_LEN(sanitized_daemon_filter), e);
	return jail_load_filter(daemon_filter, ARRAY_LEN(daemon_filter), e);
}
