#include "keeper/front.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/mem.h"
#include "keeper/console.h"
#include "keeper/keeper.h"
#include "keeper/keeping.h"
#include "wire/channel.h"
#include "wire/join.h"

/* For the keeper to start, or to end: it may have to unpack a template. */
#define PATIENCE_MS 1800000
#define RETRY_MS 10
#define QUIET_MS 2000 /* before we say what we wait for */
#define TURNED_AWAY (-2)

struct front {
	struct loop *loop;
	const struct spec *spec;
	bool is_first;
	struct channel *channel;
	struct timer patience;
	bool admitted;
	struct link *link;
	struct console *console;
	int status;
};

static void leave_console(struct front *f)
{
	console_free(TAKE(f->console));
	link_free(TAKE(f->link));
	timer_start(&f->patience, PATIENCE_MS);
}

static void finish(struct front *f, int status, struct slice cause)
{
	leave_console(f);
	channel_free(TAKE(f->channel));
	if (cause.len > 0)
		log_say("%.*s", SLICE_FMT(cause));
	f->status = status;
	loop_stop(f->loop);
}

static void on_command_exit(void *owner, int status, const char *cause)
{
	struct front *f = owner;
	AUTO(buf_fini) struct buf body = buf_new(16 * KIB);

	buf_u8(&body, (uint8_t)status);
	buf_put(&body, slice_head(slice_str(cause), body.cap - 1));
	leave_console(f);
	channel_send(f->channel, JOIN_DONE, buf_slice(&body));
}

/* The keeper is about to say why, unless we are the cause. */
static void on_link_close(void *owner, UNUSED const struct err *e)
{
	on_command_exit(owner, STATUS_FAILED,
			"the connection to the command was lost");
}

static int on_admitted(void *owner, struct frame *frame, struct err *e)
{
	static const struct link_ops ops = {on_link_close};
	struct front *f = owner;
	const struct console_command command = {
		.argv = (char *const *)f->spec->argv.items};
	struct err why;

	if (TAKE_LEAVING(f->admitted, true))
		return err_set(e, ERR_INVALID, "admitted twice");
	timer_stop(&f->patience);
	if (!f->is_first)
		log_say("joining the running sandbox %s", f->spec->kept);
	f->link = link_new(f->loop, TAKE_FD(frame->fd), &ops, f);
	if (console_start(f->loop, f->link, &command, on_command_exit, f,
			  &f->console, &why) < 0)
		on_command_exit(f, STATUS_FAILED, why.text);
	return 0;
}

static int on_over(void *owner, struct frame *frame, struct err *e)
{
	uint8_t status = rd_u8(&frame->body);
	AUTO(freep) char *cause = slice_dup(rd_rest(&frame->body));

	if (frame_done(frame, e) < 0)
		return -1;
	finish(owner, status, slice_str(cause));
	return 0;
}

static void on_close(void *owner, UNUSED const struct err *e)
{
	struct front *f = owner;

	if (f->admitted)
		finish(f, STATUS_FAILED, S("the sandbox's keeper was killed"));
	else
		finish(f, TURNED_AWAY, S(""));
}

static void on_patience_over(struct timer *t)
{
	finish(CONTAINER_OF(t, struct front, patience), STATUS_FAILED,
	       S("the sandbox's keeper does not answer"));
}

static const struct frame_rule rules[] = {
	{JOIN_ADMITTED, true, on_admitted},
	{JOIN_OVER, false, on_over},
};

static const struct channel_ops channel_ops = {
	.rules = rules,
	.nrules = ARRAY_LEN(rules),
	.max_body = 4 * KIB,
	.max_queue = 2 * SPEC_MAX,
	.wipe = true,
	.on_close = on_close,
};

static int ask(struct front *f, struct err *e)
{
	AUTO(buf_fini) struct buf body = buf_new_wiped(SPEC_MAX);
	int fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);

	if (fd < 0)
		return err_sys(e, "copy standard error");
	spec_encode(f->spec, &body);
	channel_send_fd(f->channel, JOIN_ASK, buf_slice(&body), fd);
	return 0;
}

/* Takes fd. Returns the status to exit with, TURNED_AWAY or -1. */
static int attend(const struct spec *spec, int fd, bool is_first, struct err *e)
{
	struct front f = {loop_new(), spec, is_first, .status = -1};

	f.channel = channel_new(f.loop, fd, &channel_ops, &f);
	timer_init(&f.patience, f.loop, on_patience_over);
	timer_start(&f.patience, PATIENCE_MS);
	if (ask(&f, e) == 0)
		loop_run(f.loop);
	timer_stop(&f.patience);
	channel_free(f.channel);
	loop_free(f.loop);
	return f.status;
}

/* Until it admits terminals, it ends with the one that has started it. */
static int become_keeper(struct spec *spec, struct keeping *keeping,
			 struct err *e)
{
	AUTO(closep) int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	if (null < 0 || dup2(null, STDIN_FILENO) < 0 ||
	    dup2(null, STDOUT_FILENO) < 0 || setsid() < 0 ||
	    prctl(PR_SET_PDEATHSIG, (long)SIGTERM) < 0)
		return err_sys(e, "leave the terminal");
	closep(&null);
	return keeper_run(spec, keeping);
}

/* A fork wipes a secret, and these are for the child. */
static pid_t fork_with_secrets(struct spec *spec)
{
	if (spec->lent == NULL)
		return fork();

	AUTO(buf_fini) struct buf copy = buf_new_wiped(SPEC_MAX);
	buf_put(&copy, secret_expose(spec->lent));
	pid_t pid = fork();
	if (pid == 0) {
		secret_free(spec->lent);
		spec->lent = secret_new(buf_slice(&copy));
	}
	return pid;
}

/* It has said why it did not start, unless it was killed. */
static int await_failure(pid_t keeper, struct err *e)
{
	int status = 0;

	if (TEMP_FAILURE_RETRY(waitpid(keeper, &status, 0)) < 0 ||
	    !WIFEXITED(status))
		return err_set(e, ERR_FAILED,
			       "the sandbox's keeper was killed");
	return WEXITSTATUS(status) != 0 ? WEXITSTATUS(status) : STATUS_FAILED;
}

static int start(struct spec *spec, struct keeping *keeping, struct err *e)
{
	keeping->listener = home_listen(keeping->kept.fd, KEPT_SOCKET, e);
	if (keeping->listener < 0)
		return -1;
	AUTO(closep) int fd = home_connect(keeping->kept.fd, KEPT_SOCKET, e);
	if (fd < 0)
		return -1;

	pid_t keeper = fork_with_secrets(spec);
	if (keeper < 0)
		return err_sys(e, "start the sandbox's keeper");
	if (keeper == 0) {
		closep(&fd);
		return become_keeper(spec, keeping, e);
	}
	keeping_let_go(keeping);

	int status = attend(spec, TAKE_FD(fd), true, e);
	return status == TURNED_AWAY ? await_failure(keeper, e) : status;
}

static int start_or_join(struct spec *spec, struct err *e)
{
	AUTO(keeping_let_go)
	struct keeping keeping = {
		.kept = {&spec->settings.home, spec->kept, .fd = -1},
		.listener = -1,
	};

	if (kept_open(&keeping.kept, true, e) < 0)
		return e->code == ERR_NOT_FOUND ? TURNED_AWAY : -1;
	if (kept_lock(&keeping.kept))
		return start(spec, &keeping, e);

	int fd = home_connect_now(keeping.kept.fd, KEPT_SOCKET, e);
	keeping_let_go(&keeping);
	return fd < 0 ? TURNED_AWAY : attend(spec, fd, false, e);
}

int front_run(struct spec *spec)
{
	struct err e;
	int status;

	for (unsigned ms = 0; (status = start_or_join(spec, &e)) == TURNED_AWAY;
	     ms += RETRY_MS) {
		if (ms == PATIENCE_MS) {
			log_say("sandbox %s does not end", spec->kept);
			return STATUS_FAILED;
		}
		if (ms == QUIET_MS)
			log_say("waiting for the last run of %s to end",
				spec->kept);
		usleep(RETRY_MS * 1000);
	}
	if (status < 0)
		log_say("%s", e.text);
	return status < 0 ? STATUS_FAILED : status;
}
