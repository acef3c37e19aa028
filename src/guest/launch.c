#include "guest/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "guest/services/behalf.h"

static struct rlimit commands_descriptors;
static bool has_upper_folder;

void launch_init(void)
{
	has_upper_folder = fcntl(SERVICE_UPPER_FD, F_SETFD, FD_CLOEXEC) == 0;
	REQUIRE(getrlimit(RLIMIT_NOFILE, &commands_descriptors) == 0);
	rlim_t most = commands_descriptors.rlim_max;
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most});
}

int launch_name_host(struct slice name, struct err *e)
{
	if (name.len > 0 && sethostname((const char *)name.ptr, name.len) < 0 &&
	    errno != EPERM)
		return err_sys(e, "set the host name");
	return 0;
}

static void reset_signals(void)
{
	sigset_t none;

	for (int signo = 1; signo < NSIG; signo++)
		signal(signo, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

static int enter_folder(const struct launch *l, struct err *e)
{
	if (chdir(l->account->home) < 0 && chdir("/") < 0)
		return err_sys(e, "enter /");
	if (l->cwd != NULL && l->cwd[0] != '\0' && chdir(l->cwd) < 0)
		return err_sys(e, GUEST_CAUSE_NO_FOLDER " %s in the sandbox",
			       l->cwd);
	return 0;
}

static int take_ids(const struct launch *l, struct err *e)
{
	if (!l->service)
		return account_become(l->account, e);
	return l->own != NULL ? 0 : service_become(l->argv[0], l->account, e);
}

static int prepare(const struct launch *l, struct err *e)
{
	if (setsid() < 0)
		return err_sys(e, "start a session");
	if (l->terminal >= 0 && ioctl(l->terminal, TIOCSCTTY, 0) < 0)
		return err_sys(e, "take the terminal");
	for (int fd = 0; fd < 3; fd++)
		if (dup2(l->stdio[fd], fd) < 0)
			return err_sys(e, "set descriptor %d", fd);
	if (setrlimit(RLIMIT_NOFILE, &commands_descriptors) < 0)
		return err_sys(e, "limit descriptors");
	if (take_ids(l, e) < 0 || enter_folder(l, e) < 0)
		return -1;
	reset_signals();
	return 0;
}

static void explain_not_found(const char *program, struct err *e)
{
	bool is_path = strchr(program, '/') != NULL;
	char here[PATH_MAX];
	struct stat st;

	if (is_path && access(program, F_OK) == 0)
		err_fill(e, ERR_NOT_FOUND,
			 "%s: its interpreter was not found in the sandbox",
			 program);
	else if (is_path && lstat(program, &st) == 0)
		err_fill(e, ERR_NOT_FOUND,
			 "%s: a link whose target was not found in the sandbox",
			 program);
	else if (is_path && program[0] != '/' &&
		 getcwd(here, sizeof(here)) != NULL)
		err_fill(e, ERR_NOT_FOUND,
			 "%s: not found in the sandbox, " GUEST_CAUSE_ELSEWHERE
			 " %s",
			 program, here);
	else
		err_fill(e, ERR_NOT_FOUND, "%s: not found in the sandbox",
			 program);
}

static service_main *find_service(const struct launch *l, struct err *e)
{
	service_main *service =
		l->own != NULL ? l->own : service_find(l->argv[0]);

	if (service == export_main && !has_upper_folder) {
		err_fill(e, ERR_NOT_FOUND,
			 "this root has no changes to export");
		return NULL;
	}
	if (service == NULL)
		err_fill(e, ERR_NOT_FOUND, "there is no service \"%s\"",
			 l->argv[0]);
	return service;
}

/* Returns only after a failure. */
static enum guest_end serve(const struct launch *l, struct err *e)
{
	service_main *service = find_service(l, e);
	unsigned first = l->own != NULL && has_upper_folder
				 ? SERVICE_UPPER_FD + 1
				 : STDERR_FILENO + 1;

	if (service == NULL)
		return END_NOT_FOUND;
	if (close_range(first, ~0U, 0) < 0) {
		err_fill_sys(e, "close the guest's descriptors");
		return END_NOT_STARTED;
	}
	close(STDERR_FILENO + 1);
	_exit(service(l->argv));
}

/* Returns only after a failure. */
static enum guest_end execute(const struct launch *l, struct err *e)
{
	const char *program = l->argv[0];

	if (prepare(l, e) < 0)
		return END_NOT_STARTED;
	environ = l->env; /* for its PATH, too */
	if (l->service)
		return serve(l, e);
	execvp(program, l->argv);
	if (errno != ENOENT) {
		err_fill_sys(e, "execute %s", program);
		return END_NOT_EXECUTABLE;
	}
	explain_not_found(program, e);
	return END_NOT_FOUND;
}

static NORETURN void run_child(const struct launch *l, int report)
{
	struct err e;
	struct outcome failure = {execute(l, &e)};

	snprintf(failure.cause, sizeof(failure.cause), "%s", e.text);
	_exit(write(report, &failure, sizeof(failure)) < 0 ? 125 : 127);
}

int launch_start(const struct launch *l, struct launched *out, struct err *e)
{
	int report[2];

	if (pipe2(report, O_CLOEXEC | O_NONBLOCK) < 0)
		return err_sys(e, "make a pipe");
	AUTO(closep) int ours = report[0];
	AUTO(closep) int theirs = report[1];

	pid_t pid = fork();
	if (pid < 0)
		return err_sys(e, "start a process");
	if (pid == 0)
		run_child(l, theirs);
	*out = (struct launched){pid, TAKE_FD(ours)};
	return 0;
}

void launch_signal(const struct launched *child, int signo)
{
	/* It has no group until it has run for a moment. */
	if (child->pid > 0 && kill(-child->pid, signo) < 0)
		kill(child->pid, signo);
}

struct outcome launch_finish(struct launched *child, int status)
{
	AUTO(closep) int report = TAKE_FD(child->report);
	struct outcome failure;

	child->pid = 0;
	if (read(report, &failure, sizeof(failure)) == sizeof(failure))
		return failure;
	if (WIFSIGNALED(status))
		return (struct outcome){END_KILLED, (uint8_t)WTERMSIG(status)};
	return (struct outcome){END_EXITED, (uint8_t)WEXITSTATUS(status)};
}
