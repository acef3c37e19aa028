#include "runtime/cell.h"

#include <errno.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/jail.h"
#include "runtime/birth.h"
#include "runtime/guest_filter.h"

#define JOB_CAPABILITIES                                                       \
	(1u << CAP_CHOWN | 1u << CAP_DAC_OVERRIDE | 1u << CAP_FOWNER)

/* In the child, which has new user and pid namespaces. */
static int confine(const struct ids *ids, int root, int parent, struct err *e)
{
	char mapped = 0;

	if (read(parent, &mapped, 1) != 1)
		return err_set(e, ERR_FAILED, "its ids were not mapped");
	if (ids_assume(ids, e) < 0)
		return -1;
	if (fchdir(root) < 0 || chroot(".") < 0)
		return err_sys(e, "enter the folder");
	/* A change of ids would have cleared the first two. */
	if (prctl(PR_SET_PDEATHSIG, (long)SIGKILL) < 0 ||
	    prctl(PR_SET_DUMPABLE, 0L) < 0 ||
	    prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0)
		return err_sys(e, "give up privileges");
	if (jail_load_filter(set_id_filter, ARRAY_LEN(set_id_filter), e) < 0 ||
	    jail_load_filter(guest_filter, ARRAY_LEN(guest_filter), e) < 0 ||
	    jail_enter_daemon(e) < 0)
		return -1;
	return birth_drop_capabilities(JOB_CAPABILITIES, e);
}

static int close_others(const struct cell_job *job)
{
	for (unsigned from = STDERR_FILENO + 1;;) {
		unsigned kept = ~0U;

		for (size_t i = 0; i < job->fd_count; i++)
			if ((unsigned)job->fds[i] >= from)
				kept = MIN(kept, (unsigned)job->fds[i]);
		if (kept > from && close_range(from, kept - 1, 0) < 0)
			return -1;
		if (kept == ~0U)
			return 0;
		from = kept + 1;
	}
}

static NORETURN void work(const struct ids *ids, int root, int parent,
			  const struct cell_job *job)
{
	struct birth_report report = {.failed = true};

	if (confine(ids, root, parent, &report.error) < 0) {
		birth_send(parent, &report, NULL, 0);
		_exit(1);
	}
	_exit(close_others(job) < 0 ? 1 : job->run(job->arg));
}

int cell_start(struct cell *c, const struct ids *ids, int root,
	       const struct cell_job *job, struct err *e)
{
	AUTO(closep) int theirs = -1;

	*c = CELL_NONE;
	if (birth_pair(SOCK_SEQPACKET, &c->report, &theirs, e) < 0)
		return -1;

	pid_t pid = birth_fork(CLONE_NEWUSER | CLONE_NEWPID, -1, &c->pidfd, e);
	if (pid < 0)
		return -1;
	if (pid == 0) {
		closep(&c->report);
		work(ids, root, theirs, job);
	}
	c->pid = pid;
	if (ids->kind != IDS_OWN && ids_grant(ids, pid, e) < 0)
		return -1;
	/* If it has already gone, its status says so. */
	(void)send(c->report, "", 1, MSG_NOSIGNAL);
	return 0;
}

int cell_wait(struct cell *c, struct err *e)
{
	struct birth_report report;
	int status = 0;

	if (TEMP_FAILURE_RETRY(waitpid(c->pid, &status, 0)) < 0)
		return err_sys(e, "await the work on its files");
	c->pid = 0;
	if (recv(c->report, &report, sizeof(report), MSG_DONTWAIT) ==
	    sizeof(report)) {
		*e = report.error;
		return -1;
	}
	if (!WIFEXITED(status))
		return err_set(e, ERR_FAILED,
			       "the work on its files ended with signal %d",
			       WTERMSIG(status));
	return WEXITSTATUS(status);
}

void cell_fini(struct cell *c)
{
	birth_end(&c->pid, c->pidfd, &(int){0});
	closep(&c->pidfd);
	closep(&c->report);
}

int cell_run(const struct ids *ids, int root, const struct cell_job *job,
	     struct err *e)
{
	AUTO(cell_fini) struct cell c = CELL_NONE;

	return cell_start(&c, ids, root, job, e) < 0 ? -1 : cell_wait(&c, e);
}
