#include "guest/services/lodger.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fd.h"
#include "guest/services/call.h"

#define PEER_WAIT_S 10

/* Its length; one that no call accepts if the name is too long. */
static socklen_t address_of(const char *name, struct sockaddr_un *out)
{
	struct buf path = buf_over(out->sun_path, sizeof(out->sun_path));

	out->sun_family = AF_UNIX;
	buf_put(&path, S("\0airlock-"));
	buf_str(&path, name);
	if (path.bad)
		return 0;
	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) +
			   buf_len(&path));
}

static int check_peer(int peer, struct err *e)
{
	struct ucred who;
	socklen_t len = sizeof(who);

	if (getsockopt(peer, SOL_SOCKET, SO_PEERCRED, &who, &len) == 0 &&
	    (who.uid == 0 || who.uid == getuid()))
		return 0;
	return err_set(e, ERR_DENIED,
		       "uid %u monitors changes: ask as that user", getuid());
}

/* Closes the listener, before it answers, if it is asked to stop. */
static void answer(struct tree *t, lodger_report *report, int *listener)
{
	static const struct timeval wait = {PEER_WAIT_S};
	AUTO(closep) int peer = accept4(*listener, NULL, NULL, SOCK_CLOEXEC);
	AUTO(buf_fini) struct buf out = buf_new(LODGER_REPORT_MAX);
	struct lodger_question q;
	struct err e;

	setsockopt(peer, SOL_SOCKET, SO_RCVTIMEO, &wait, sizeof(wait));
	setsockopt(peer, SOL_SOCKET, SO_SNDTIMEO, &wait, sizeof(wait));
	if (recv(peer, &q, sizeof(q), MSG_WAITALL) != sizeof(q))
		return;

	int status = check_peer(peer, &e);
	if (status == 0 && q.stop)
		closep(listener);
	else if (status == 0)
		status = report(t, q.query, &out, &e);
	call_put_end(&out, status == 0 ? NULL : &e);
	send(peer, buf_slice(&out).ptr, buf_len(&out), MSG_NOSIGNAL);
}

static NORETURN void lodge(struct tree *t, lodger_report *report, int listener)
{
	struct pollfd waits[] = {{t->fd, POLLIN}, {listener, POLLIN}};

	if (daemon(0, 0) < 0)
		_exit(1);
	while (listener >= 0 &&
	       (poll(waits, ARRAY_LEN(waits), -1) >= 0 || errno == EINTR)) {
		tree_read(t);
		if (waits[1].revents != 0)
			answer(t, report, &listener);
	}
	_exit(0);
}

int lodger_start(const char *name, struct tree *t, lodger_report *report,
		 struct err *e)
{
	AUTO(closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct sockaddr_un address;
	socklen_t len = address_of(name, &address);

	if (bind(fd, (const struct sockaddr *)&address, len) < 0 ||
	    listen(fd, SOMAXCONN) < 0)
		return err_sys(e, "start following changes");

	pid_t pid = fork();
	if (pid == 0)
		lodge(t, report, fd);
	return pid < 0 ? err_sys(e, "start following changes") : 0;
}

int lodger_ask(const char *name, struct lodger_question q, struct buf *out,
	       struct err *e)
{
	AUTO(closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	AUTO(call_input_fini) struct call_input in = {fd};
	struct sockaddr_un address;
	socklen_t len = address_of(name, &address);
	struct record r;

	if (connect(fd, (const struct sockaddr *)&address, len) < 0)
		return errno == ECONNREFUSED ? 0
					     : err_sys(e, "ask for changes");
	if (fd_write_all(fd, slice_of(&q, sizeof(q)), e) < 0)
		return -1;
	while (call_hear(&in, &r, e) == 0) {
		if (r.type == RECORD_DONE)
			return 1;
		if (r.type == RECORD_FAILED) {
			bool denied = rd_u8(&r.body) == FAULT_DENIED;

			return err_set(e, denied ? ERR_DENIED : ERR_FAILED,
				       "%.*s", SLICE_FMT(r.body.rest));
		}
		record_put(out, r.type, r.body.rest);
	}
	return -1;
}
