/*
 * What a keeper may send to a guest. This file stands in for what acts on the
 * system, so nothing is executed or signalled, and there is no root to write
 * beneath.
 */
#include <sys/socket.h>
#include <unistd.h>

#include "fuzz/fuzz.h"
#include "guest/hold.h"
#include "guest/launch.h"
#include "guest/machine.h"
#include "guest/session.h"

#define NO_ROOT (-1)
/* Less than the guest reads at once, so that processes end between frames. */
#define PIECE_LEN 64

static pid_t last_started, last_signalled;
static int holds;

int launch_name_host(UNUSED struct slice name, UNUSED struct err *e)
{
	return 0;
}

int launch_start(const struct launch *l, struct launched *out, struct err *e)
{
	REQUIRE(l->argv[0] != NULL);
	for (char **entry = l->env; *entry != NULL; entry++)
		REQUIRE(strchr(*entry, '=') != NULL);
	if (write(l->stdio[STDOUT_FILENO], "output", 6) < 0)
		return err_sys(e, "write");
	*out = (struct launched){++last_started, -1};
	return 0;
}

void launch_signal(const struct launched *child, UNUSED int signo)
{
	last_signalled = child->pid;
}

int hold_take(UNUSED struct err *e)
{
	holds++;
	return 0;
}

void hold_release(void)
{
	REQUIRE(holds-- > 0);
}

int machine_quiesce(UNUSED struct err *e)
{
	return 0;
}

int machine_resume(struct slice seed, UNUSED struct err *e)
{
	REQUIRE(seed.len == GUEST_SEED_LEN);
	return 0;
}

void machine_thaw(void)
{
}

int machine_reconnect(void)
{
	return -1;
}

int machine_set_clock(UNUSED uint64_t unix_ns, UNUSED struct err *e)
{
	return 0;
}

void machine_renew(void)
{
}

struct outcome launch_finish(struct launched *child, UNUSED int status)
{
	REQUIRE(TAKE_LEAVING(child->pid, 0) > 0);
	return (struct outcome){END_EXITED};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct slice rest = slice_of(data, size);
	struct loop *loop = loop_new();
	int ends[2];

	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	struct session *session = session_new(loop, ends[0], NO_ROOT);
	last_started = last_signalled = holds = 0;
	for (; rest.len > 0; rest = slice_skip(rest, PIECE_LEN)) {
		struct slice piece = slice_head(rest, PIECE_LEN);

		if (send(ends[1], piece.ptr, piece.len, MSG_NOSIGNAL) < 0)
			break;
		loop_poll(loop);
		if (last_signalled > 0)
			session_reaped(session, TAKE_LEAVING(last_signalled, 0),
				       0);
	}
	loop_poll(loop);
	session_free(session);
	loop_free(loop);
	close(ends[1]);
	return 0;
}
