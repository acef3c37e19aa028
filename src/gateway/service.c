#include "gateway/service.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "gateway/action.h"
#include "gateway/credentials.h"
#include "gateway/dial.h"
#include "gateway/flow.h"
#include "gateway/journal.h"
#include "gateway/lease.h"
#include "gateway/lookup.h"
#include "gateway/names.h"
#include "gateway/tls.h"
#include "wire/gateway.h"
#include "wire/vault.h"

#define ACCEPT_PAUSE_MS 50
#define FINISH_TICK_MS 1
#define QUEUE_MAX (16 * MIB) /* of audit records, above all */

struct service {
	struct gateway *gateway;
	int tcp, dns;
	struct sockaddr_in own; /* where the listener itself is */
	struct watch tcp_io, dns_io;
	struct timer accept_pause, finish_tick;
	uint64_t finish_by_ms;
	bool failed;
	struct err error;
};

/* A transparent socket's own address is the one that the guest dialled. */
static bool accept_one(struct service *s)
{
	AUTO(closep)
	int fd = accept4(s->tcp, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	struct sockaddr_in to = {0};
	socklen_t len = sizeof(to);

	if (fd < 0) {
		if (errno == EMFILE || errno == ENFILE) {
			watch_stop(&s->tcp_io);
			timer_start(&s->accept_pause, ACCEPT_PAUSE_MS);
		}
		return false;
	}
	if (getsockname(fd, (struct sockaddr *)&to, &len) == 0 &&
	    to.sin_family == AF_INET &&
	    (to.sin_addr.s_addr != s->own.sin_addr.s_addr ||
	     to.sin_port != s->own.sin_port))
		flow_start(s->gateway, TAKE_FD(fd), ntohl(to.sin_addr.s_addr),
			   ntohs(to.sin_port));
	return true;
}

static void on_connection(struct watch *w, UNUSED int events)
{
	struct service *s = CONTAINER_OF(w, struct service, tcp_io);

	if (journal_is_behind(s->gateway->journal))
		watch_stop(w);
	else
		accept_one(s);
}

static void on_drain(void *owner)
{
	struct service *s = owner;

	if (!journal_catch_up(s->gateway->journal))
		return;
	watch_set(&s->tcp_io, WATCH_READ);
	gateway_review(s->gateway);
}

static void on_accept_pause_over(struct timer *t)
{
	watch_set(&CONTAINER_OF(t, struct service, accept_pause)->tcp_io,
		  WATCH_READ);
}

static void on_datagram(struct watch *w, UNUSED int events)
{
	const struct service *s = CONTAINER_OF(w, struct service, dns_io);

	lookup_serve_datagrams(s->gateway, s->dns);
}

static int on_setup(void *owner, struct frame *f, struct err *e)
{
	struct gateway *g = service_gateway(owner);
	uint32_t first = rd_be32(&f->body);
	uint32_t size = rd_be32(&f->body);

	g->scrubs = rd_u8(&f->body) != 0;
	names_set_pool(g->names, first, size);
	return frame_done(f, e);
}

static int on_roots(void *owner, struct frame *f, struct err *e)
{
	return tls_add_roots(service_gateway(owner)->tls, rd_rest(&f->body), e);
}

static int on_name(void *owner, struct frame *f, struct err *e)
{
	struct host name;
	uint32_t address = 0;

	if (host_parse(rd_rest(&f->body), &name, e) < 0)
		return -1;
	if (!names_add(service_gateway(owner)->names, &name, &address))
		return err_set(e, ERR_LIMIT, "more names than addresses");
	return 0;
}

static int on_recipient(void *owner, struct frame *f, struct err *e)
{
	struct host host;

	if (!vault_host_parse(rd_rest(&f->body), &host))
		return err_set(e, ERR_INVALID, "a recipient is no host");
	credentials_note_host(service_gateway(owner)->credentials, &host);
	return 0;
}

static int on_policy(void *owner, struct frame *f, struct err *e)
{
	struct service *s = owner;
	struct gateway *g = s->gateway;
	struct slice generation = rd_take(&f->body, sizeof(uint32_t));
	struct policy *p = NULL;

	if (policy_parse(rd_rest(&f->body), &p, e) < 0)
		return -1;
	gateway_set_policy(g, p);
	channel_send(g->keeper, GATEWAY_APPLIED, generation);
	watch_set(&s->tcp_io, WATCH_READ);
	watch_set(&s->dns_io, WATCH_READ);
	/* While the guest's command is still starting. */
	if (policy_intercepts(p) && policy_allows_anything(p))
		tls_prepare(g->tls);
	return 0;
}

/* Frames keep their order, so the lease is for the policy that we have. */
static int on_vault(void *owner, struct frame *f, struct err *e)
{
	struct gateway *g = service_gateway(owner);

	rd_be32(&f->body);
	if (frame_done(f, e) < 0)
		return -1;
	lease_attach(g->lease, TAKE_FD(f->fd));
	return 0;
}

static int on_dialled(void *owner, struct frame *f, struct err *e)
{
	return dialler_on_dialled(service_gateway(owner)->dialler, f, e);
}

static int on_dial_failed(void *owner, struct frame *f, struct err *e)
{
	return dialler_on_failed(service_gateway(owner)->dialler, f, e);
}

static int on_action_result(void *owner, struct frame *f, struct err *e)
{
	return actions_on_result(service_gateway(owner)->actions, f, e);
}

static int on_action_failed(void *owner, struct frame *f, struct err *e)
{
	return actions_on_failed(service_gateway(owner)->actions, f, e);
}

static void on_finish_tick(struct timer *t)
{
	struct service *s = CONTAINER_OF(t, struct service, finish_tick);
	struct gateway *g = s->gateway;
	bool overdue = loop_now_ms(g->loop) >= s->finish_by_ms;
	bool busy = false;

	if (g->policy != NULL && !overdue) {
		lookup_serve_datagrams(g, s->dns);
		busy = accept_one(s);
	}
	busy |= !gateway_wind_down(g, overdue);
	journal_flush(g->journal);
	if (busy || channel_backlog(g->keeper) > 0)
		timer_start(t, FINISH_TICK_MS);
	else
		loop_stop(g->loop);
}

static int on_finish(void *owner, struct frame *f, struct err *e)
{
	struct service *s = owner;

	s->finish_by_ms = loop_now_ms(s->gateway->loop) + GATEWAY_FINISH_MS;
	timer_start(&s->finish_tick, 0);
	return frame_done(f, e);
}

static void on_close(void *owner, const struct err *e)
{
	struct service *s = owner;

	s->failed = e != NULL;
	if (s->failed)
		s->error = *e;
	loop_stop(s->gateway->loop);
}

static const struct frame_rule keeper_may_send[] = {
	{KEEPER_SETUP, false, on_setup},
	{KEEPER_ROOTS, false, on_roots},
	{KEEPER_NAME, false, on_name},
	{KEEPER_RECIPIENT, false, on_recipient},
	{KEEPER_POLICY, false, on_policy},
	{KEEPER_VAULT, true, on_vault},
	{KEEPER_DIALLED, true, on_dialled},
	{KEEPER_DIALLED_WAIVED, true, on_dialled},
	{KEEPER_DIAL_FAILED, false, on_dial_failed},
	{KEEPER_ACTION_RESULT, false, on_action_result},
	{KEEPER_ACTION_FAILED, false, on_action_failed},
	{KEEPER_FINISH, false, on_finish},
};

static const struct channel_ops channel_ops = {
	.rules = keeper_may_send,
	.nrules = ARRAY_LEN(keeper_may_send),
	.max_body = GATEWAY_INPUT_MAX,
	.max_queue = QUEUE_MAX,
	.on_close = on_close,
	.on_drain = on_drain,
};

struct service *service_new(struct loop *loop, int keeper, int tcp, int dns)
{
	struct service *s = NEW(struct service);
	socklen_t len = sizeof(s->own);

	s->gateway =
		gateway_new(loop, channel_new(loop, keeper, &channel_ops, s));
	s->tcp = tcp;
	s->dns = dns;
	getsockname(tcp, (struct sockaddr *)&s->own, &len);
	/* Each accepted socket inherits it. */
	setsockopt(tcp, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	watch_init(&s->tcp_io, loop, tcp, on_connection);
	watch_init(&s->dns_io, loop, dns, on_datagram);
	timer_init(&s->accept_pause, loop, on_accept_pause_over);
	timer_init(&s->finish_tick, loop, on_finish_tick);
	return s;
}

void service_free(struct service *s)
{
	watch_stop(&s->tcp_io);
	watch_stop(&s->dns_io);
	timer_stop(&s->accept_pause);
	timer_stop(&s->finish_tick);
	gateway_free(s->gateway);
	free(s);
}

struct gateway *service_gateway(const struct service *s)
{
	return s->gateway;
}

const struct err *service_error(const struct service *s)
{
	return s->failed ? &s->error : NULL;
}
