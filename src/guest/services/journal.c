/*
 * The journal of changed files: a process that stays in the sandbox, and the
 * services that start, ask and stop it. It listens on an abstract socket, and
 * answers only root and the user who started it.
 */
#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fd.h"
#include "guest/services/call.h"
#include "guest/services/changes.h"

#define SOCKET_NAME "\0airlock-journal-1"
#define SOCKET_LEN                                                             \
	(offsetof(struct sockaddr_un, sun_path) + sizeof(SOCKET_NAME) - 1)
#define REPORT_MAX ((SERVICE_ENTRIES_MAX + 2) * (size_t)(2 * PATH_MAX + 32))
#define PEER_WAIT_S 10

/* Between two copies of one program, so it travels as it is. */
struct question {
	uint64_t stop;
	struct changes_query query;
};

static const struct sockaddr_un address = {AF_UNIX, SOCKET_NAME};

static void put_disabled(struct buf *out)
{
	uint8_t room[sizeof(struct journal_state)];
	struct buf body = buf_over(room, sizeof(room));

	journal_state_put(&body, &(struct journal_state){0});
	record_put(out, RECORD_JOURNAL, buf_slice(&body));
}

static bool may_ask(int peer)
{
	struct ucred who;
	socklen_t len = sizeof(who);

	return getsockopt(peer, SOL_SOCKET, SO_PEERCRED, &who, &len) == 0 &&
	       (who.uid == 0 || who.uid == getuid());
}

/* Closes the listener, before it answers, if it is asked to stop. */
static void answer(struct changes *c, int *listener)
{
	static const struct timeval wait = {PEER_WAIT_S};
	AUTO(closep) int peer = accept4(*listener, NULL, NULL, SOCK_CLOEXEC);
	AUTO(buf_fini) struct buf out = buf_new(REPORT_MAX);
	struct question q;
	struct err e;

	setsockopt(peer, SOL_SOCKET, SO_RCVTIMEO, &wait, sizeof(wait));
	setsockopt(peer, SOL_SOCKET, SO_SNDTIMEO, &wait, sizeof(wait));
	if (recv(peer, &q, sizeof(q), MSG_WAITALL) != sizeof(q))
		return;

	bool allowed = may_ask(peer);
	if (!allowed)
		err_fill(&e, ERR_DENIED,
			 "uid %u monitors changes: ask as that user", getuid());
	else if (q.stop)
		closep(listener);
	else
		changes_report(c, q.query, &out);
	call_put_end(&out, allowed ? NULL : &e);
	send(peer, buf_slice(&out).ptr, buf_len(&out), MSG_NOSIGNAL);
}

static NORETURN void keep_journal(struct changes *c, int listener)
{
	struct pollfd waits[] = {{c->tree.fd, POLLIN}, {listener, POLLIN}};

	if (daemon(0, 0) < 0)
		_exit(1);
	while (listener >= 0 &&
	       (poll(waits, ARRAY_LEN(waits), -1) >= 0 || errno == EINTR)) {
		tree_read(&c->tree);
		if (waits[1].revents != 0)
			answer(c, &listener);
	}
	_exit(0);
}

/*
 * Gathers the answer's records, all but the last, so that a slow reader does
 * not hold the journal up. Adds nothing if there is no journal.
 */
static int ask(struct question q, struct buf *out, struct err *e)
{
	AUTO(closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	AUTO(call_input_fini) struct call_input in = {fd};
	struct record r;

	if (connect(fd, (const struct sockaddr *)&address, SOCKET_LEN) < 0)
		return errno == ECONNREFUSED ? 0
					     : err_sys(e, "ask the journal");
	if (fd_write_all(fd, slice_of(&q, sizeof(q)), e) < 0)
		return -1;
	while (call_hear(&in, &r, e) == 0) {
		if (r.type == RECORD_DONE)
			return 0;
		if (r.type == RECORD_FAILED)
			return err_set(e, ERR_DENIED, "%.*s",
				       SLICE_FMT(slice_skip(r.body.rest, 1)));
		record_put(out, r.type, r.body.rest);
	}
	return -1;
}

static int ask_and_say(struct question q, struct err *e)
{
	AUTO(buf_fini) struct buf out = buf_new(REPORT_MAX);

	if (ask(q, &out, e) < 0)
		return -1;
	if (buf_len(&out) == 0)
		put_disabled(&out);
	return fd_write_all(STDOUT_FILENO, buf_slice(&out), e);
}

int serve_journal_stop(UNUSED char *const *args, struct err *e)
{
	return ask_and_say((struct question){.stop = true}, e);
}

int serve_journal_read(char *const *args, struct err *e)
{
	struct changes_query query = {call_number(args[0]),
				      call_number(args[1]),
				      call_number(args[2])};

	return ask_and_say((struct question){.query = query}, e);
}

/* Returns once the journal has left our group, which is about to be killed. */
static int detach(struct changes *c, struct err *e)
{
	AUTO(closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (bind(fd, (const struct sockaddr *)&address, SOCKET_LEN) < 0 ||
	    listen(fd, SOMAXCONN) < 0)
		return err_sys(e, "start the journal");

	pid_t pid = fork();
	if (pid < 0)
		return err_sys(e, "start the journal");
	if (pid == 0)
		keep_journal(c, fd);
	closep(&fd);
	return ask_and_say((struct question){.query.after_seq = UINT64_MAX}, e);
}

/* One that is running gives way, but only to rules that work. */
int serve_journal_start(char *const *args, struct err *e)
{
	AUTO(changes_close) struct changes changes = {.tree.fd = -1};
	struct buf nothing = buf_new(0);

	if (changes_open(&changes, args, e) < 0 ||
	    ask((struct question){.stop = true}, &nothing, e) < 0)
		return -1;
	return detach(&changes, e);
}
