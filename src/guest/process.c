#include "guest/process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "guest/hold.h"

#define TERMINAL_FLAGS (O_RDWR | O_NOCTTY | O_CLOEXEC)

static void send_started(const struct process *p)
{
	uint8_t room[8];
	struct buf body = uplink_frame(&p->uplink, room, sizeof(room));

	buf_be32(&body, (uint32_t)p->child.pid);
	uplink_send(&p->uplink, GUEST_STARTED, &body);
}

static void send_exited(const struct process *p, const struct outcome *o)
{
	uint8_t room[sizeof(o->cause) + 8];
	struct buf body = uplink_frame(&p->uplink, room, sizeof(room));

	buf_u8(&body, (uint8_t)o->end);
	buf_u8(&body, o->value);
	buf_put(&body, slice_of(o->cause, strnlen(o->cause, sizeof(o->cause))));
	uplink_send(&p->uplink, GUEST_EXITED, &body);
}

static void send_done(struct process *p)
{
	uint8_t room[4];
	struct buf body = uplink_frame(&p->uplink, room, sizeof(room));

	uplink_send(&p->uplink, GUEST_DONE, &body);
	process_free(p);
}

static void finish_if_done(void *owner)
{
	struct process *p = owner;

	for (size_t i = 0; i < STREAM_COUNT; i++)
		if (output_is_open(&p->output[i]))
			return;
	if (p->child.pid == 0)
		send_done(p);
}

static void start_output(struct process *p, enum guest_stream stream, int fd)
{
	p->output[stream] =
		(struct output){&p->uplink, stream, fd, finish_if_done, p};
	output_start(&p->output[stream]);
}

/* Or the command could not open /dev/stdout, nor its own terminal by name. */
static int hand_over(int fd, const struct account *to, struct err *e)
{
	if (to->uid != getuid() && fchown(fd, to->uid, (gid_t)-1) < 0 &&
	    errno != EPERM && errno != EINVAL) /* account_become() explains */
		return err_sys(e, "give a stream to %s", to->name);
	return 0;
}

static int copy_fd(int fd, int *out, struct err *e)
{
	*out = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	return *out < 0 ? err_sys(e, "copy a descriptor") : 0;
}

static int open_terminal(struct process *p, const struct guest_command *c,
			 const struct account *account, struct err *e)
{
	AUTO(closep)
	int master = open("/dev/ptmx", TERMINAL_FLAGS | O_NONBLOCK);
	AUTO(closep) int keys = -1;
	const struct termios *wanted = &c->terminal.modes;
	struct termios modes;
	int far_end = -1;

	if (master < 0 || unlockpt(master) < 0 || tcgetattr(master, &modes) < 0)
		return err_sys(e, "open a terminal");
	modes.c_iflag = wanted->c_iflag;
	modes.c_oflag = wanted->c_oflag;
	modes.c_lflag = wanted->c_lflag;
	memcpy(modes.c_cc, wanted->c_cc, sizeof(modes.c_cc));
	p->terminal = ioctl(master, TIOCGPTPEER, TERMINAL_FLAGS);
	if (p->terminal < 0 || tcsetattr(master, TCSANOW, &modes) < 0 ||
	    ioctl(master, TIOCSWINSZ, &c->terminal.size) < 0)
		return err_sys(e, "set up a terminal");
	if (c->stdio[STREAM_STDIN] == STDIO_TERMINAL) {
		if (copy_fd(master, &keys, e) < 0 ||
		    copy_fd(p->terminal, &far_end, e) < 0)
			return -1;
		input_start(&p->input, &p->uplink,
			    modes.c_lflag & EXTPROC ? INPUT_LINES : INPUT_KEYS,
			    TAKE_FD(keys), far_end);
	}
	start_output(p, STREAM_TERMINAL, TAKE_FD(master));
	return hand_over(p->terminal, account, e);
}

static int open_pipe(struct process *p, enum guest_stream stream,
		     struct launch *l, struct err *e)
{
	bool inward = stream == STREAM_STDIN;
	int ends[2], far_end = -1;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return err_sys(e, "make a pipe");
	AUTO(closep) int ours = ends[inward];
	l->stdio[stream] = ends[!inward];
	if (fd_nonblock(ours, e) < 0 || hand_over(ours, l->account, e) < 0)
		return -1;
	if (!inward) {
		start_output(p, stream, TAKE_FD(ours));
		return 0;
	}
	if (copy_fd(l->stdio[stream], &far_end, e) < 0)
		return -1;
	input_start(&p->input, &p->uplink, INPUT_PIPE, TAKE_FD(ours), far_end);
	return 0;
}

static int open_stdio(struct process *p, enum guest_stream stream,
		      enum guest_stdio kind, struct launch *l, struct err *e)
{
	switch (kind) {
	case STDIO_PIPE:
		return open_pipe(p, stream, l, e);
	case STDIO_TERMINAL:
		return copy_fd(p->terminal, &l->stdio[stream], e);
	case STDIO_STDOUT:
		return copy_fd(l->stdio[STREAM_STDOUT], &l->stdio[stream], e);
	default:
		l->stdio[stream] = open("/dev/null", O_RDWR | O_CLOEXEC);
		return l->stdio[stream] < 0 ? err_sys(e, "/dev/null") : 0;
	}
}

static void close_stdio(struct launch *l)
{
	for (size_t i = 0; i < ARRAY_LEN(l->stdio); i++)
		closep(&l->stdio[i]);
}

static service_main *own_service(const struct guest_command *c)
{
	static const struct {
		const char *name;
		service_main *main;
	} services[] = {
		{GUEST_SERVICE_EXPORT, export_main},
		{GUEST_SERVICE_SAVE, save_main},
		{GUEST_SERVICE_RESTORE, restore_main},
		{GUEST_SERVICE_VIEW, view_main},
	};

	for (size_t i = 0; c->service && i < ARRAY_LEN(services); i++)
		if (strcmp(c->argv[0], services[i].name) == 0)
			return services[i].main;
	return NULL;
}

static void let_others_run(struct process *p)
{
	if (TAKE_LEAVING(p->holding, false))
		hold_release();
}

static int start(struct process *p, const struct guest_command *c,
		 const struct environment *environment, struct err *e)
{
	struct account account;
	AUTO(arena_fini) struct arena arena = {0};
	AUTO(close_stdio)
	struct launch l = {c->argv, .cwd = c->cwd, .account = &account,
			   .stdio = {-1, -1, -1}, .service = c->service};

	l.own = own_service(c);
	p->restores_root = l.own == restore_main && c->argv[1] == NULL;
	/* A build step may have left no accounts to read. */
	if (l.own != NULL)
		account = (struct account){"root", "/", getuid(), getgid()};
	else if (account_find(c->user, &account, e) < 0)
		return -1;
	if (guest_command_has_terminal(c) &&
	    open_terminal(p, c, &account, e) < 0)
		return -1;
	for (unsigned i = 0; i < ARRAY_LEN(c->stdio); i++)
		if (open_stdio(p, i, c->stdio[i], &l, e) < 0)
			return -1;
	l.terminal = p->terminal;
	l.env = environment_for(environment, c, &account, &arena);
	if (l.own == save_main) {
		if (hold_take(e) < 0)
			return -1;
		p->holding = true;
	}
	return launch_start(&l, &p->child, e);
}

void process_spawn(struct process_list *list, struct uplink uplink,
		   const struct guest_command *command,
		   const struct environment *environment)
{
	struct process *p = NEW(struct process);
	struct outcome failure = {END_NOT_STARTED};
	struct err e;

	p->uplink = uplink;
	p->child.report = p->terminal = -1;
	LIST_INSERT_HEAD(list, p, entry);
	if (start(p, command, environment, &e) == 0) {
		send_started(p);
		return;
	}
	snprintf(failure.cause, sizeof(failure.cause), "%s", e.text);
	send_exited(p, &failure);
	send_done(p);
}

int process_credit(struct process *p, enum guest_stream stream, uint64_t limit,
		   struct err *e)
{
	if (output_credit(&p->output[stream], limit, e) < 0)
		return -1;
	finish_if_done(p);
	return 0;
}

void process_close(struct process *p, enum guest_stream stream)
{
	/* A pty hangs up when the last copy of its master is closed. */
	if (stream == STREAM_TERMINAL && p->input.kind != INPUT_PIPE)
		input_stop(&p->input);
	output_close(&p->output[stream]);
	finish_if_done(p);
}

void process_resize(struct process *p, const struct winsize *size)
{
	if (output_is_open(&p->output[STREAM_TERMINAL]))
		ioctl(p->output[STREAM_TERMINAL].fd, TIOCSWINSZ, size);
}

void process_exited(struct process *p, int status)
{
	struct outcome outcome = launch_finish(&p->child, status);

	let_others_run(p);
	input_stop(&p->input);
	send_exited(p, &outcome);
	for (size_t i = 0; i < STREAM_COUNT; i++)
		output_finish(&p->output[i]);
	finish_if_done(p);
}

void process_free(struct process *p)
{
	LIST_REMOVE(p, entry);
	let_others_run(p);
	input_stop(&p->input);
	for (size_t i = 0; i < STREAM_COUNT; i++)
		output_close(&p->output[i]);
	closep(&p->terminal);
	closep(&p->child.report);
	free(p);
}
