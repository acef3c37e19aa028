#include "server/fleet/links.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/mem.h"
#include "server/fleet/trust.h"
#include "server/listener.h"

#define CONNECT_MS 5000
#define IDLE_MS 30000
#define IDLE_MAX 256
#define CHECK_MS 1000

struct relay_link {
	struct fleet *fleet;
	char fingerprint[FINGERPRINT_SIZE];
	int fd;		   /* the connection's */
	struct conn *conn; /* until the session takes it */
	struct http_session *session;
	bool idle;
	struct timer timer;
	struct deferred opening;
	struct err failure; /* of making it */

	const struct relay_link_ops *ops; /* until it has called back */
	void *owner;
	LIST_ENTRY(relay_link) link;
};

static void set_idle(struct relay_link *l, bool idle)
{
	l->fleet->idle_links += (size_t)idle - (size_t)l->idle;
	l->idle = idle;
}

static void discard(struct relay_link *l, const struct err *e)
{
	LIST_REMOVE(l, link);
	set_idle(l, false);
	timer_stop(&l->timer);
	deferred_cancel(&l->opening);
	conn_abort(l->conn);
	if (l->ops != NULL)
		l->ops->on_failure(l->owner, e);
	free(l);
}

static void cut(struct relay_link *l, const char *why)
{
	struct err e;

	err_fill(&e, ERR_UNAVAILABLE, "%s", why);
	if (l->session != NULL)
		l->session->ops->end(l->session, &e);
	else
		discard(l, &e);
}

static void on_close(void *owner)
{
	struct err e;

	err_fill(&e, ERR_UNAVAILABLE, "it closed the connection");
	discard(owner, &e);
}

static void on_room(void *owner)
{
	struct relay_link *l = owner;

	if (l->ops != NULL || l->idle)
		return;
	set_idle(l, true);
	timer_start(&l->timer, l->fleet->idle_links > IDLE_MAX ? 0 : IDLE_MS);
}

/*
 * Keep-alives are not sent while data is unacknowledged. TCP_USER_TIMEOUT would
 * cover that, but would also end a stream whose reader has merely stalled.
 */
static bool is_unheard(const struct relay_link *l)
{
	struct tcp_info info = {0};
	socklen_t len = sizeof(info);

	return getsockopt(l->fd, IPPROTO_TCP, TCP_INFO, &info, &len) == 0 &&
	       info.tcpi_retransmits > 1 &&
	       info.tcpi_last_ack_recv > l->fleet->self.lease_ms / 2;
}

static void on_timer(struct timer *t)
{
	struct relay_link *l = CONTAINER_OF(t, struct relay_link, timer);

	if (l->idle || l->session == NULL || is_unheard(l))
		cut(l, "it does not answer");
	else
		timer_start(t, CHECK_MS);
}

static void on_opening(struct deferred *d)
{
	struct relay_link *l = CONTAINER_OF(d, struct relay_link, opening);

	if (l->session == NULL) {
		discard(l, &l->failure);
		return;
	}

	struct http_stream *stream = l->session->ops->open(l->session);
	if (stream == NULL) {
		cut(l, "it closed the connection");
		return;
	}
	timer_start(&l->timer, CHECK_MS);
	TAKE(l->ops)->on_open(l->owner, stream);
}

static void on_secure(void *owner)
{
	static const struct http_session_events events = {.on_room = on_room,
							  .on_close = on_close};
	struct relay_link *l = owner;

	l->session = h1_new(TAKE(l->conn), HTTP_CLIENT, &events, l);
	loop_defer(l->fleet->server->loop, &l->opening, on_opening);
}

static void on_handshake_error(void *owner, const struct err *e)
{
	discard(owner, e);
}

static int dial(const char *address, struct err *e)
{
	AUTO(addrinfo_freep) struct addrinfo *found = NULL;

	if (listener_resolve(address, AI_NUMERICHOST, &found, e) < 0)
		return -1;

	AUTO(closep)
	int fd = socket(found->ai_family,
			SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || (connect(fd, found->ai_addr, found->ai_addrlen) < 0 &&
		       errno != EINPROGRESS))
		return err_sys(e, "connect");
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	return TAKE_FD(fd);
}

static struct relay_link *link_new(struct fleet *f, const struct node_row *node)
{
	static const struct conn_events handshake = {
		.on_secure = on_secure, .on_error = on_handshake_error};
	struct relay_link *l = NEW(struct relay_link);
	struct loop *loop = f->server->loop;

	l->fleet = f;
	LIST_INSERT_HEAD(&f->links, l, link);
	timer_init(&l->timer, loop, on_timer);
	snprintf(l->fingerprint, sizeof(l->fingerprint), "%s",
		 node->fingerprint);
	l->fd = dial(node->address, &l->failure);
	if (l->fd < 0) {
		loop_defer(loop, &l->opening, on_opening);
		return l;
	}
	trust_keep_alive(f->server, l->fd);
	l->conn = conn_new(loop, l->fd);
	/* A task may be silent for an hour. */
	conn_set_idle(l->conn, 2 * (uint64_t)CONN_IDLE_MS);
	conn_join_records(l->conn);
	conn_own(l->conn, &handshake, l);
	conn_start_tls(l->conn, trust_client(f, l->fingerprint), S(""));
	timer_start(&l->timer, CONNECT_MS);
	return l;
}

struct relay_link *links_take(struct fleet *f, const struct node_row *node,
			      const struct relay_link_ops *ops, void *owner)
{
	struct relay_link *l;

	LIST_FOREACH(l, &f->links, link)
		if (l->idle && strcmp(l->fingerprint, node->fingerprint) == 0)
			break;
	if (l == NULL) {
		l = link_new(f, node);
	} else {
		set_idle(l, false);
		timer_stop(&l->timer);
		loop_defer(f->server->loop, &l->opening, on_opening);
	}
	l->ops = ops;
	l->owner = owner;
	return l;
}

void links_cancel(struct relay_link *l)
{
	if (l == NULL)
		return;
	l->ops = NULL;
	cut(l, "it is not wanted");
}

void links_cut(struct fleet *f, const char *fingerprint)
{
	for (struct relay_link *l = LIST_FIRST(&f->links), *next; l != NULL;
	     l = next) {
		next = LIST_NEXT(l, link);
		if (fingerprint == NULL ||
		    strcmp(l->fingerprint, fingerprint) == 0)
			cut(l, "it has left the fleet");
	}
}
