/*
 * airlock-guest: the first process of every sandbox. It runs the keeper's
 * commands and reaps orphans; when it exits, the kernel ends all the rest.
 * runtime/runtime.h says how it is started.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "guest/launch.h"
#include "guest/machine.h"
#include "guest/session.h"

#define STREAM_FD 3

struct guest {
	struct sigwatch children, leases;
	struct session *session;
};

static void on_child(struct sigwatch *s, UNUSED int signo)
{
	struct guest *g = CONTAINER_OF(s, struct guest, children);
	int status = 0;
	pid_t pid;

	while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0)
		session_reaped(g->session, pid, status);
}

static void on_lease_break(struct sigwatch *s, UNUSED int signo)
{
	session_want_trust(CONTAINER_OF(s, struct guest, leases)->session);
}

static void reset_signals(void)
{
	sigset_t none;

	/*
	 * The kernel spares a first process the signals that it leaves alone.
	 */
	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

int main(void)
{
	struct guest guest = {0};

	/* Anywhere else, we would replace the machine's own roots. */
	if (getpid() != 1 || fcntl(STREAM_FD, F_SETFD, FD_CLOEXEC) < 0) {
		log_say("airlock-guest runs only inside a sandbox");
		return 125;
	}
	launch_init();
	machine_init(STREAM_FD);
	int root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (root < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
		return 125;
	umask(022);
	reset_signals();

	struct loop *loop = loop_new();
	guest.session = session_new(loop, STREAM_FD, root);
	sigwatch_start(&guest.children, loop, SIGCHLD, on_child);
	sigwatch_start(&guest.leases, loop, SIGIO, on_lease_break);
	loop_run(loop);
	/* Not exit(): LeakSanitizer would need to trace us. */
	_exit(0);
}
