#include "keeper/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/pem.h"
#include "base/spawn.h"
#include "keeper/lease.h"
#include "keeper/relay.h"
#include "wire/gateway.h"

#define APPLY_MS 10000
#define FINISH_MS (GATEWAY_FINISH_MS + 4000)
#define FALSE_STARTS_MAX 5 /* in a row, none getting as far as the policy */

/* The pause before a restart doubles with each gateway that dies young. */
#define YOUNG_MS 10000
#define PAUSE_MS 50U
#define PAUSE_DOUBLINGS_MAX 6

struct supervisor {
	const struct context *ctx;
	const struct supervisor_ops *ops;
	void *owner;
	int tcp_listener, dns_socket;
	struct broker *broker;
	struct lease lease;
	struct relay relay;
	struct child gateway;
	struct timer deadline; /* for applying a policy, or for finishing */
	struct timer restart;
	uint64_t launched_ms;
	unsigned false_starts, young_deaths;
	bool started, gave_up, finishing;
};

static bool is_running(const struct supervisor *s)
{
	return s->gateway.pidfd >= 0;
}

static int launch(struct supervisor *s, struct err *e)
{
	static const char *const argv[] = {"airlock-gateway", NULL};
	AUTO(buf_fini) struct buf roots = buf_new(GATEWAY_INPUT_MAX);
	AUTO(closep) int errors = relay_open(&s->relay, e);
	const char *roots_path = pem_system_roots();
	int pair[2];

	if (errors < 0)
		return -1;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return err_sys(e, "make a socket pair");
	AUTO(closep) int ours = pair[0];
	AUTO(closep) int theirs = pair[1];
	const int fds[] = {
		[STDIN_FILENO] = SPAWN_NULL,
		[STDOUT_FILENO] = SPAWN_NULL,
		[STDERR_FILENO] = errors,
		[GATEWAY_FD_KEEPER] = theirs,
		[GATEWAY_FD_TCP] = s->tcp_listener,
		[GATEWAY_FD_DNS] = s->dns_socket,
	};

	if (spawn(argv, fds, ARRAY_LEN(fds), &s->gateway, e) < 0)
		return -1;
	if (roots_path != NULL &&
	    file_read(AT_FDCWD, roots_path, &roots, e) < 0)
		return err_wrap(e, "read this machine's roots");
	broker_attach(s->broker, TAKE_FD(ours), buf_slice(&roots));
	lease_renew(&s->lease);
	timer_start(&s->deadline, APPLY_MS);
	return 0;
}

/* Returns the gateway's status, or -1 if there was none. */
static int put_down(struct supervisor *s)
{
	child_kill(&s->gateway);
	timer_stop(&s->deadline);
	lease_revoke(&s->lease);
	broker_detach(s->broker);
	int status = child_reap(&s->gateway);
	relay_close(&s->relay);
	return status;
}

static void schedule_restart(struct supervisor *s, const struct err *why)
{
	if (loop_now_ms(s->ctx->loop) > s->launched_ms + YOUNG_MS)
		s->young_deaths = 0;
	unsigned doublings = MIN(s->young_deaths, PAUSE_DOUBLINGS_MAX);

	s->young_deaths++;
	journal_fault(s->ctx->journal, "restarting the gateway: %s", why->text);
	timer_start(&s->restart, PAUSE_MS << doublings);
}

static void give_up(struct supervisor *s, const struct err *why)
{
	s->gave_up = true;
	s->ops->on_failed(s->owner, why);
}

/* cause is NULL if the gateway went by itself. */
static void replace(struct supervisor *s, const struct err *cause)
{
	int status = put_down(s);
	struct err why;

	if (cause != NULL)
		why = *cause;
	else
		err_fill(&why, ERR_FAILED, "it ended with status %d", status);

	if (s->finishing) {
		if (cause != NULL)
			journal_fault(
				s->ctx->journal,
				"the gateway's last records may be lost: %s",
				why.text);
		s->ops->on_finished(s->owner);
	} else if (s->false_starts >= FALSE_STARTS_MAX) {
		err_prefix(&why, "the gateway does not start");
		give_up(s, &why);
	} else {
		schedule_restart(s, &why);
		s->ops->on_settled(s->owner);
	}
}

static void on_restart(struct timer *t)
{
	struct supervisor *s = CONTAINER_OF(t, struct supervisor, restart);
	struct err e;

	s->launched_ms = loop_now_ms(s->ctx->loop);
	s->false_starts++;
	if (launch(s, &e) == 0)
		return;
	put_down(s);
	give_up(s, &e);
}

static void on_deadline(struct timer *t)
{
	struct err e;

	err_fill(&e, ERR_TIMEOUT, "it stopped answering");
	replace(CONTAINER_OF(t, struct supervisor, deadline), &e);
}

static void on_applied(void *owner)
{
	struct supervisor *s = owner;

	if (s->finishing)
		return;
	s->false_starts = 0;
	timer_stop(&s->deadline);
	s->ops->on_settled(s->owner);
}

static void on_want_vault(void *owner)
{
	struct supervisor *s = owner;

	lease_lost(&s->lease);
}

static void on_close(void *owner, const struct err *e)
{
	struct err why;

	if (e != NULL)
		err_fill(&why, e->code, "it broke the protocol: %s", e->text);
	replace(owner, e != NULL ? &why : NULL);
}

struct supervisor *supervisor_new(const struct context *ctx, int tcp_listener,
				  int dns_socket,
				  const struct supervisor_ops *ops, void *owner)
{
	static const struct broker_ops broker_ops = {
		.on_applied = on_applied,
		.on_want_vault = on_want_vault,
		.on_close = on_close,
	};
	struct supervisor *s = NEW(struct supervisor);

	s->ctx = ctx;
	s->ops = ops;
	s->owner = owner;
	s->tcp_listener = tcp_listener;
	s->dns_socket = dns_socket;
	s->gateway.pidfd = -1;
	s->broker = broker_new(ctx, &broker_ops, s);
	lease_init(&s->lease, ctx, s->broker);
	relay_init(&s->relay, ctx->loop);
	timer_init(&s->deadline, ctx->loop, on_deadline);
	timer_init(&s->restart, ctx->loop, on_restart);
	return s;
}

void supervisor_free(struct supervisor *s)
{
	if (s == NULL)
		return;
	put_down(s);
	timer_stop(&s->restart);
	broker_free(s->broker);
	free(s);
}

struct broker *supervisor_broker(const struct supervisor *s)
{
	return s->broker;
}

void supervisor_start(struct supervisor *s)
{
	if (!s->started)
		timer_start(&s->restart, 0);
	s->started = true;
}

bool supervisor_is_started(const struct supervisor *s)
{
	return s->started;
}

void supervisor_interrupt(struct supervisor *s)
{
	if (!is_running(s))
		return;
	put_down(s);
	timer_start(&s->restart, 0);
}

void supervisor_policy_changed(struct supervisor *s)
{
	if (!is_running(s))
		return;
	broker_send_policy(s->broker);
	lease_renew(&s->lease);
	if (!timer_running(&s->deadline))
		timer_start(&s->deadline, APPLY_MS);
}

bool supervisor_is_settled(const struct supervisor *s)
{
	return !timer_running(&s->deadline);
}

static bool has_packets_waiting(const struct supervisor *s)
{
	struct pollfd sockets[] = {{s->tcp_listener, POLLIN},
				   {s->dns_socket, POLLIN}};

	return poll(sockets, ARRAY_LEN(sockets), 0) > 0;
}

bool supervisor_finish(struct supervisor *s)
{
	struct err e;

	s->finishing = true;
	timer_stop(&s->restart);
	/* Even the guest's last packet gets a verdict and a record. */
	if (!is_running(s) && !s->gave_up && has_packets_waiting(s) &&
	    launch(s, &e) < 0) {
		put_down(s);
		journal_fault(s->ctx->journal, "%s", e.text);
	}
	if (!is_running(s))
		return false;
	broker_send_finish(s->broker);
	timer_start(&s->deadline, FINISH_MS);
	return true;
}
