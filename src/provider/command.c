/*
 * A command that the operator named. It has the operator's authority, and needs
 * it to reach a keyring or a login, so only its time and output are bounded.
 */
#include <fcntl.h>
#include <pwd.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "provider/job.h"

#define SHELL "/bin/sh"
#define SEARCH_PATH "/usr/local/bin:/usr/bin:/bin"
#define NOT_FOUND 127

struct run {
	struct job *job;
	struct child child;
	int pipe;
	struct watch output, end;
	struct buf text;
};

/* Its standard error goes nowhere: it may hold a secret. */
static NORETURN void become(const struct job *j, int output, pid_t parent)
{
	const struct passwd *user = getpwuid(geteuid());
	char *line = slice_dup(j->source.parts[SOURCE_TARGET]);
	const char *env[] = {
		"PATH=" SEARCH_PATH,
		xasprintf("HOME=%s", user != NULL ? user->pw_dir : "/"),
		user != NULL ? xasprintf("USER=%s", user->pw_name) : NULL,
		NULL,
	};
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	if (setsid() >= 0 && prctl(PR_SET_PDEATHSIG, (long)SIGKILL) == 0 &&
	    getppid() == parent && dup2(null, STDIN_FILENO) >= 0 &&
	    dup2(output, STDOUT_FILENO) >= 0 &&
	    dup2(null, STDERR_FILENO) >= 0 && chdir("/") == 0) {
		closefrom(STDERR_FILENO + 1);
		execle(SHELL, "sh", "-c", "--", line, NULL, env);
	}
	_exit(NOT_FOUND);
}

/* Reads what there is. The pipe may stay open in a process left behind. */
static void drain(struct run *r)
{
	uint8_t piece[4 * KIB];
	ssize_t n = 0;
	struct err e;

	while (!r->text.bad && (n = read(r->pipe, piece, sizeof(piece))) > 0)
		buf_put(&r->text, slice_of(piece, (size_t)n));
	explicit_bzero(piece, sizeof(piece));
	if (n == 0)
		watch_stop(&r->output);
	if (!r->text.bad)
		return;
	err_fill(&e, ERR_LIMIT, "it printed over %zu bytes",
		 PROVIDER_VALUE_MAX);
	job_fail(r->job, &e);
}

static void on_output(struct watch *w, UNUSED int events)
{
	drain(CONTAINER_OF(w, struct run, output));
}

static void on_end(struct watch *w, UNUSED int events)
{
	struct run *r = CONTAINER_OF(w, struct run, end);

	drain(r);
	loop_stop(r->job->loop);
}

/* Its id cannot be reused before it is reaped, so this hits no other group. */
static void end_group(pid_t leader)
{
	kill(leader, SIGKILL); /* in case it has no group yet */
	kill(-leader, SIGKILL);
}

static int start(struct run *r, struct err *e)
{
	pid_t self = getpid();
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return err_sys(e, "make a pipe");
	AUTO(closep) int theirs = ends[1];
	r->pipe = ends[0];
	if (fd_nonblock(r->pipe, e) < 0)
		return -1;
	r->child.pid = fork();
	if (r->child.pid == 0)
		become(r->job, theirs, self);
	if (r->child.pid < 0)
		return err_sys(e, "start it");
	r->child.pidfd = (int)syscall(SYS_pidfd_open, r->child.pid, 0);
	if (r->child.pidfd >= 0)
		return 0;
	err_fill_sys(e, "watch it");
	end_group(r->child.pid);
	return -1;
}

static int finish(struct run *r, struct err *e)
{
	watch_init(&r->output, r->job->loop, r->pipe, on_output);
	watch_init(&r->end, r->job->loop, r->child.pidfd, on_end);
	watch_set(&r->output, WATCH_READ);
	watch_set(&r->end, WATCH_READ);
	int result = job_wait(r->job, e);
	watch_stop(&r->output);
	watch_stop(&r->end);

	end_group(r->child.pid);
	int status = child_reap(&r->child);
	if (result < 0 || status == 0)
		return result;
	if (status == NOT_FOUND)
		return err_set(
			e, ERR_NOT_FOUND,
			"it ended with status 127: a program is not in " SEARCH_PATH
			"; give its full path");
	return err_set(e, ERR_UNAVAILABLE,
		       "it ended with status %d; run it by hand to see why",
		       status);
}

static void run_fini(struct run *r)
{
	closep(&r->pipe);
	buf_fini(&r->text);
}

int command_fetch(struct job *j, struct err *e)
{
	AUTO(run_fini)
	struct run r = {j, .pipe = -1,
			.text = buf_new_wiped(PROVIDER_VALUE_MAX + 2)};

	if (start(&r, e) < 0 || finish(&r, e) < 0 || job_confine(e) < 0)
		return -1;
	return job_take_text(j, buf_slice(&r.text), e);
}
