#include "keeper/console.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/mem.h"
#include "keeper/console_input.h"
#include "keeper/console_output.h"
#include "runtime/runtime.h"

#define STATUS_FAILED 125
/* For a command to end after a hang-up, and for a killed one's last output. */
#define GRACE_MS 2000

static void on_fatal_signal(struct sigwatch *s, int signo);
static void on_other_signal(struct sigwatch *s, int signo);
static void on_suspend(struct sigwatch *s, int signo);
static void on_continue(struct sigwatch *s, int signo);
static void on_resize(struct sigwatch *s, int signo);

static const struct {
	int signo;
	void (*on_signal)(struct sigwatch *s, int signo);
} signals[] = {
	{SIGHUP, on_fatal_signal},  {SIGINT, on_fatal_signal},
	{SIGQUIT, on_fatal_signal}, {SIGTERM, on_fatal_signal},
	{SIGUSR1, on_other_signal}, {SIGUSR2, on_other_signal},
	{SIGALRM, on_other_signal}, {SIGTSTP, on_suspend},
	{SIGCONT, on_continue},	    {SIGWINCH, on_resize},
};

struct console_sigwatch {
	struct sigwatch watch;
	struct console *console;
};

struct console {
	struct loop *loop;
	struct link *link;
	struct link_process *process;
	void (*on_exit)(void *owner, int status, const char *cause);
	void *owner;

	struct port ports[3];
	struct terminal terminal;
	struct feeder input;
	struct drain output[STREAM_COUNT];
	struct console_sigwatch signals[ARRAY_LEN(signals)];

	int fatal_signal; /* the last that was passed on */
	bool exited, done, reported;
	struct link_exit exit;
	char lost[128]; /* why some input or output went missing */
	struct timer grace;
	struct deferred report;
};

static void detach(struct console *c)
{
	feeder_stop(&c->input);
	for (size_t i = 0; i < STREAM_COUNT; i++)
		drain_stop(&c->output[i]);
	timer_stop(&c->grace);
	terminal_restore(&c->terminal);
	c->terminal.keyboard = false;
	c->reported = true;
}

/* The guest knows nothing of our options. */
static char *with_advice(const char *cause)
{
	if (slice_starts(slice_str(cause), S(GUEST_CAUSE_NO_FOLDER)))
		return xasprintf("--workdir: %s", cause);
	if (strstr(cause, GUEST_CAUSE_ELSEWHERE) != NULL &&
	    !slice_ends(slice_str(cause), S(" " RUNTIME_WORKSPACE)))
		return xasprintf(
			"%s; to start in a mounted folder, give --workdir, as in --mount .:/src --workdir /src",
			cause);
	return xstrdup(cause);
}

static void on_report(struct deferred *d)
{
	struct console *c = CONTAINER_OF(d, struct console, report);
	AUTO(freep) char *advised = with_advice(c->exit.cause);
	const char *cause = advised;

	detach(c);
	if (c->lost[0] != '\0' && c->exit.end <= END_KILLED) {
		cause = c->lost;
		c->exit.status = STATUS_FAILED;
	}
	c->on_exit(c->owner, c->exit.status, cause[0] != '\0' ? cause : NULL);
}

static void report_if_finished(struct console *c)
{
	for (size_t i = 0; i < STREAM_COUNT; i++)
		if (!drain_is_idle(&c->output[i]))
			return;
	if (c->done && !c->reported)
		loop_defer(c->loop, &c->report, on_report);
}

static void on_grace_over(struct timer *t)
{
	struct console *c = CONTAINER_OF(t, struct console, grace);

	c->exit = (struct link_exit){END_KILLED, 128 + c->fatal_signal};
	loop_defer(c->loop, &c->report, on_report);
}

static void start_grace(struct console *c)
{
	if (!c->reported && !timer_running(&c->grace))
		timer_start(&c->grace, GRACE_MS);
}

/* Nobody is left to end the command, so it does not get to refuse. */
static void hang_up(struct console *c)
{
	drain_stop(&c->output[STREAM_TERMINAL]);
	c->fatal_signal = SIGHUP;
	link_signal(c->process, SIGHUP);
	start_grace(c);
	report_if_finished(c);
}

static struct console *console_of(struct sigwatch *s)
{
	return CONTAINER_OF(s, struct console_sigwatch, watch)->console;
}

static void on_fatal_signal(struct sigwatch *s, int signo)
{
	struct console *c = console_of(s);

	if (signo == SIGHUP && terminal_hung_up(&c->terminal))
		hang_up(c);
	else
		console_signal(c, signo);
}

static void on_other_signal(struct sigwatch *s, int signo)
{
	link_signal(console_of(s)->process, signo);
}

static void on_resize(struct sigwatch *s, UNUSED int signo)
{
	struct console *c = console_of(s);
	struct winsize size = terminal_size(&c->terminal);

	if (c->terminal.fd >= 0)
		link_resize(c->process, &size);
}

static void on_continue(struct sigwatch *s, int signo)
{
	terminal_apply(&console_of(s)->terminal);
	on_resize(s, signo);
}

static void on_suspend(struct sigwatch *s, int signo)
{
	struct console *c = console_of(s);

	link_pause(c->link, true);
	terminal_restore(&c->terminal);
	sigwatch_stop(s);
	raise(signo);
	sigwatch_start(s, c->loop, signo, on_suspend);
	terminal_apply(&c->terminal);
	link_pause(c->link, false);
}

static void on_input_broken(struct feeder *f, int error)
{
	struct console *c = CONTAINER_OF(f, struct console, input);

	if (error == 0)
		hang_up(c);
	else
		snprintf(c->lost, sizeof(c->lost), "read standard input: %s",
			 strerror(error));
}

static void on_drain_idle(void *owner, struct drain *d, int error)
{
	struct console *c = owner;

	if (error == EIO && d->stream == STREAM_TERMINAL)
		hang_up(c);
	else if (error != 0 && error != EPIPE && error != ECONNRESET)
		snprintf(c->lost, sizeof(c->lost), "write standard %s: %s",
			 d->port.fd == STDERR_FILENO ? "error" : "output",
			 strerror(error));
	report_if_finished(c);
}

static void on_output(void *owner, enum guest_stream stream, struct slice data)
{
	drain_write(&((struct console *)owner)->output[stream], data);
}

static void on_input_taken(void *owner, size_t n)
{
	feeder_taken(&((struct console *)owner)->input, n);
}

static void on_modes(void *owner, uint8_t modes)
{
	struct console *c = owner;

	c->terminal.wanted = modes;
	terminal_apply(&c->terminal);
}

static void on_process_exit(void *owner, const struct link_exit *exit)
{
	struct console *c = owner;

	if (c->reported)
		return;
	c->exited = true;
	c->exit = *exit;
	feeder_stop(&c->input);
	/* Whoever killed it does not expect to wait for a stalled reader. */
	if (c->fatal_signal != 0 && exit->status == 128 + c->fatal_signal)
		start_grace(c);
}

static void on_done(void *owner)
{
	struct console *c = owner;

	c->done = true;
	report_if_finished(c);
}

static const struct link_process_ops process_ops = {
	.on_output = on_output,
	.on_input_taken = on_input_taken,
	.on_modes = on_modes,
	.on_exit = on_process_exit,
	.on_done = on_done,
};

static enum guest_stdio stdio_for(const struct console *c, int fd)
{
	const struct port *p = &c->ports[fd];

	if (p->kind == PORT_NULL)
		return STDIO_NULL;
	if (c->terminal.fd >= 0 && port_same(p, &c->ports[c->terminal.fd]))
		return STDIO_TERMINAL;
	if (fd == STDERR_FILENO && port_same(p, &c->ports[STDOUT_FILENO]))
		return STDIO_STDOUT;
	return STDIO_PIPE;
}

static void start_streams(struct console *c, const struct guest_command *cmd)
{
	for (unsigned i = 0; i < STREAM_COUNT; i++) {
		if (!guest_command_writes(cmd, i))
			continue;
		int fd = i == STREAM_TERMINAL ? c->terminal.fd : (int)i;
		c->output[i] = (struct drain){c->ports[fd], i, c->process,
					      on_drain_idle, c};
		drain_start(&c->output[i], c->loop);
	}
	if (cmd->stdio[STDIN_FILENO] == STDIO_NULL)
		return;
	c->input = (struct feeder){&c->ports[STDIN_FILENO], &c->terminal,
				   c->process, on_input_broken};
	feeder_start(&c->input, c->loop);
}

static bool is_ignored(int signo)
{
	struct sigaction action;

	return sigaction(signo, NULL, &action) == 0 &&
	       action.sa_handler == SIG_IGN;
}

static void watch_signals(struct console *c)
{
	for (size_t i = 0; i < ARRAY_LEN(signals); i++) {
		if (signals[i].signo == SIGHUP && is_ignored(SIGHUP))
			continue; /* nohup */
		c->signals[i].console = c;
		sigwatch_start(&c->signals[i].watch, c->loop, signals[i].signo,
			       signals[i].on_signal);
	}
}

int console_start(struct loop *loop, struct link *link,
		  const struct console_command *command,
		  void (*on_exit)(void *owner, int status, const char *cause),
		  void *owner, struct console **out, struct err *e)
{
	AUTO(freep) struct console *c = NEW(struct console);
	struct guest_command cmd = {command->argv, .user = command->user,
				    .cwd = command->cwd};

	c->loop = loop;
	c->link = link;
	c->on_exit = on_exit;
	c->owner = owner;
	timer_init(&c->grace, loop, on_grace_over);
	for (int fd = 0; fd < 3; fd++)
		port_init(&c->ports[fd], fd);
	terminal_init(&c->terminal, c->ports);
	for (int fd = 0; fd < 3; fd++)
		cmd.stdio[fd] = stdio_for(c, fd);
	if (c->terminal.fd >= 0) {
		terminal_describe(&c->terminal, &cmd.terminal);
		cmd.terminal.name = getenv("TERM");
	}
	if (link_spawn(link, &cmd, &process_ops, c, &c->process, e) < 0)
		return -1;
	watch_signals(c);
	terminal_apply(&c->terminal);
	start_streams(c, &cmd);
	*out = TAKE(c);
	return 0;
}

void console_signal(struct console *c, int signo)
{
	c->fatal_signal = signo;
	link_signal(c->process, signo);
	if (c->exited)
		start_grace(c);
}

void console_free(struct console *c)
{
	if (c == NULL)
		return;
	detach(c);
	deferred_cancel(&c->report);
	for (size_t i = 0; i < ARRAY_LEN(signals); i++)
		sigwatch_stop(&c->signals[i].watch);
	link_process_free(c->process);
	port_fini(&c->ports[STDIN_FILENO]);
	free(c);
}
