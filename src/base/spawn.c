#include "base/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/sanitized.h"

int spawn_find(const char *program, char path[static PATH_MAX], struct err *e)
{
	static const char *const places[] = {"", "/../libexec/airlock"};
	char folder[PATH_MAX] = "";

	if (readlink("/proc/self/exe", folder, sizeof(folder) - 1) < 0)
		return err_sys(e, "find %s: /proc/self/exe", program);
	char *slash = strrchr(folder, '/');
	if (slash != NULL)
		*slash = '\0';
	for (size_t i = 0; i < ARRAY_LEN(places); i++) {
		int len = snprintf(path, PATH_MAX, "%s%s/%s", folder, places[i],
				   program);

		if (len < PATH_MAX && access(path, X_OK) == 0)
			return 0;
	}
	return err_set(
		e, ERR_NOT_FOUND,
		"%s is neither in %s nor in ../libexec/airlock; install airlock again",
		program, folder);
}

char *const *spawn_environment(void)
{
	static const char *const passed[] = {
		"ASAN_OPTIONS=", "LSAN_OPTIONS=", "UBSAN_OPTIONS="};
	static char *kept[ARRAY_LEN(passed) + 1];
	size_t n = 0;

	if (!SANITIZED)
		return kept;
	for (char **var = environ; *var != NULL; var++)
		for (size_t i = 0; i < ARRAY_LEN(passed); i++)
			if (n < ARRAY_LEN(passed) &&
			    slice_starts(slice_str(*var), slice_str(passed[i])))
				kept[n++] = *var;
	kept[n] = NULL;
	return kept;
}

/* A source may sit where another must go, so all first move out of the way. */
static bool plan_fds(posix_spawn_file_actions_t *plan, const int fds[], int n)
{
	int spare = n, failed = 0;

	for (int i = 0; i < n; i++)
		spare = MAX(spare, fds[i] + 1);
	for (int i = 0; i < n; i++)
		if (fds[i] != SPAWN_NULL)
			failed |= posix_spawn_file_actions_adddup2(plan, fds[i],
								   spare + i);
	for (int i = 0; i < n; i++)
		if (fds[i] != SPAWN_NULL)
			failed |= posix_spawn_file_actions_adddup2(
				plan, spare + i, i);
		else
			failed |= posix_spawn_file_actions_addopen(
				plan, i, "/dev/null", O_RDWR, 0);
	failed |= posix_spawn_file_actions_addclosefrom_np(plan, n);
	failed |= posix_spawn_file_actions_addchdir_np(plan, "/");
	return failed == 0;
}

static void plan_signals(posix_spawnattr_t *attr)
{
	sigset_t none, all;

	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_setsigmask(attr, &none);
	posix_spawnattr_setsigdefault(attr, &all);
	posix_spawnattr_setflags(attr, POSIX_SPAWN_SETSIGMASK |
					       POSIX_SPAWN_SETSIGDEF |
					       POSIX_SPAWN_SETSID);
}

/* Returns 0 or an errno. */
static int launch(const char *path, const char *const argv[], const int fds[],
		  size_t nfds, pid_t *pid)
{
	posix_spawn_file_actions_t plan;
	posix_spawnattr_t attr;
	int result = EMFILE;

	REQUIRE(posix_spawn_file_actions_init(&plan) == 0);
	REQUIRE(posix_spawnattr_init(&attr) == 0);
	plan_signals(&attr);
	if (plan_fds(&plan, fds, (int)nfds))
		result = posix_spawn(pid, path, &plan, &attr,
				     (char *const *)argv, spawn_environment());
	posix_spawnattr_destroy(&attr);
	posix_spawn_file_actions_destroy(&plan);
	return result;
}

int spawn(const char *const argv[], const int fds[], size_t nfds,
	  struct child *out, struct err *e)
{
	char path[PATH_MAX];
	pid_t pid = -1;

	REQUIRE(nfds <= SPAWN_FDS_MAX);
	if (spawn_find(argv[0], path, e) < 0)
		return -1;
	errno = launch(path, argv, fds, nfds, &pid);
	if (errno != 0)
		return err_sys(e, "start %s", path);

	/* The id is the child's until we reap it, so this cannot miss. */
	int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	if (pidfd < 0) {
		err_fill_sys(e, "watch %s", path);
		kill(pid, SIGKILL);
		waitpid(pid, NULL, 0);
		return -1;
	}
	*out = (struct child){pid, pidfd};
	return 0;
}

void child_kill(const struct child *c)
{
	if (c->pidfd >= 0)
		syscall(SYS_pidfd_send_signal, c->pidfd, SIGKILL, NULL, 0);
}

int child_reap(struct child *c)
{
	AUTO(closep) int pidfd = TAKE_FD(c->pidfd);
	siginfo_t info = {0};

	if (pidfd < 0)
		return -1;
	while (waitid(P_PIDFD, (id_t)pidfd, &info, WEXITED) < 0)
		if (errno != EINTR)
			return -1;
	return info.si_status + (info.si_code == CLD_EXITED ? 0 : 128);
}
