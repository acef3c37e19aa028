#include "base/jail.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/jail_filter.h"

/* Just below the sandboxes' ids, and no account's. */
#define JAIL_ID 0x6fffffff
#define NOBODY_ID 65534

#if defined(__SANITIZE_ADDRESS__)
#define SANITIZED 1
#elif defined(__has_feature)
#define SANITIZED __has_feature(address_sanitizer)
#else
#define SANITIZED 0
#endif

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

	for (size_t i = 0; i < ARRAY_LEN(ids); i++) {
		uid_t id = ids[i];

		if (setresgid(id, id, id) == 0 && setgroups(0, NULL) == 0 &&
		    setresuid(id, id, id) == 0)
			return 0;
		if (errno != EINVAL)
			return err_sys(e, "give up root");
	}
	/* Neither exists: this is a user namespace with one id, called 0. */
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

int jail_enter(const struct jail_limits *limits, struct err *e)
{
	struct sock_fprog program = {ARRAY_LEN(jail_filter),
				     (struct sock_filter *)jail_filter};
	pid_t parent = getppid();

	REQUIRE(!jailed);
	jailed = true;
	if (apply_limits(limits, e) < 0 || drop_privilege(e) < 0)
		return -1;
	/* Only now, because changing ids resets both. */
	if (prctl(PR_SET_DUMPABLE, 0L) < 0 ||
	    prctl(PR_SET_PDEATHSIG, (long)SIGKILL) < 0)
		return err_sys(e, "protect the process");
	if (getppid() != parent)
		return err_set(e, ERR_FAILED, "the parent process has gone");
	if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) < 0)
		return err_sys(e, "load the seccomp filter");
	return 0;
}
