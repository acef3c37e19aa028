#include "gateway/pool.h"

#include "base/mem.h"
#include "gateway/dial.h"
#include "gateway/identity.h"
#include "gateway/tls.h"
#include "http/alpn.h"

#define SWEEP_MS 5000
#define SPARE_ORIGINS_MAX 256 /* kept only for their TLS sessions */

/* One connection: first a dial, then a handshake, then a session. */
struct link {
	TAILQ_ENTRY(link) in_pool;
	LIST_ENTRY(link) in_ready;
	struct origin *origin;
	struct dial dial;
	struct conn *conn;
	struct http_session *session;
	bool ready; /* it may have room for a stream */
	uint64_t used_ms;
};

struct origin {
	TAILQ_ENTRY(origin) in_pool;
	struct pool *pool;
	struct endpoint to;
	struct host name;
	enum carrier carrier;
	struct identity *identity; /* or NULL */
	SSL_SESSION *tls_session;
	bool speaks_http1; /* so each request needs a link of its own */

	LIST_HEAD(, link) ready;
	TAILQ_HEAD(, pool_wait) waiting;
	size_t nlinks, nconnecting, nwaiting;
	struct deferred tend;
};

struct pool {
	struct gateway *gateway;
	TAILQ_HEAD(, origin) origins; /* the last used comes first */
	TAILQ_HEAD(, link) links;
	size_t nlinks;
	struct timer sweep;
};

static void on_tend(struct deferred *d);

static void tend_later(struct origin *o)
{
	if (o->nwaiting > 0)
		loop_defer(o->pool->gateway->loop, &o->tend, on_tend);
}

static void set_ready(struct link *l, bool ready)
{
	if (ready && !l->ready)
		LIST_INSERT_HEAD(&l->origin->ready, l, in_ready);
	else if (!ready && l->ready)
		LIST_REMOVE(l, in_ready);
	l->ready = ready;
}

static void link_free(struct link *l)
{
	struct origin *o = l->origin;

	set_ready(l, false);
	dial_cancel(&l->dial);
	conn_abort(l->conn);
	TAILQ_REMOVE(&o->pool->links, l, in_pool);
	o->pool->nlinks--;
	o->nlinks--;
	o->nconnecting -= l->session == NULL;
	tend_later(o);
	free(l);
}

static void link_close(struct link *l, const char *why)
{
	struct err e;

	err_fill(&e, ERR_DENIED, "%s", why);
	if (l->session != NULL)
		l->session->ops->end(l->session, &e);
	else
		link_free(l);
}

void pool_cancel(struct pool_wait *w)
{
	struct origin *o = TAKE(w->origin);

	if (o != NULL) {
		TAILQ_REMOVE(&o->waiting, w, link);
		o->nwaiting--;
	}
}

static void give_turn(struct origin *o, const struct refusal *why)
{
	struct pool_wait *w = TAILQ_FIRST(&o->waiting);

	pool_cancel(w);
	w->had_turn = true;
	w->on_turn(w, why);
}

/* Those for whom no other link is on its way share this one's fate. */
static void link_fail(struct link *l, const struct refusal *why)
{
	struct origin *o = l->origin;

	link_free(l);
	while (o->nwaiting > o->nconnecting)
		give_turn(o, why);
}

static void on_room(void *owner)
{
	struct link *l = owner;

	l->used_ms = loop_now_ms(l->origin->pool->gateway->loop);
	set_ready(l, true);
	tend_later(l->origin);
}

static void on_close(void *owner)
{
	link_free(owner);
}

/*
 * The first turns are given at once. A server that hangs up at once then fails
 * a request, rather than being dialled for ever.
 */
static void begin_session(struct link *l, bool http2)
{
	static const struct http_session_events events = {
		.on_room = on_room,
		.on_close = on_close,
	};
	struct origin *o = l->origin;

	conn_set_idle(l->conn, CONN_IDLE_MS);
	l->session = (http2 ? h2_new : h1_new)(TAKE(l->conn), HTTP_CLIENT,
					       &events, l);
	o->nconnecting--;
	o->speaks_http1 = !http2;
	on_room(l);
	on_tend(&o->tend);
}

static void on_secure(void *owner)
{
	struct link *l = owner;

	begin_session(l, alpn_chose_http2(conn_ssl(l->conn)));
}

static void on_handshake_error(void *owner, const struct err *e)
{
	struct link *l = owner;
	struct refusal why;

	refusal_of_error(&why, e);
	if (tls_lacked_root(conn_ssl(l->conn)))
		refusal_advise(&why, "if a private CA signed it, name that CA "
				     "with --upstream-ca");
	SSL_SESSION_free(TAKE(l->origin->tls_session));
	link_fail(l, &why);
}

static void on_dialled(struct dial *d, int fd, const struct refusal *why)
{
	static const struct conn_events handshake = {
		.on_secure = on_secure,
		.on_error = on_handshake_error,
	};
	struct link *l = CONTAINER_OF(d, struct link, dial);
	struct origin *o = l->origin;
	struct gateway *g = o->pool->gateway;

	if (fd < 0) {
		link_fail(l, why);
		return;
	}
	l->conn = conn_new(g->loop, fd);
	if (o->carrier == CARRIER_HTTP1 || o->carrier == CARRIER_HTTP2) {
		begin_session(l, o->carrier == CARRIER_HTTP2);
		return;
	}
	conn_own(l->conn, &handshake, l);
	conn_set_idle(l->conn, POOL_HANDSHAKE_MS);

	SSL *ssl = tls_client(g->tls, &o->name, o->carrier == CARRIER_TLS,
			      &o->tls_session);
	struct refusal unusable;

	if (o->identity != NULL &&
	    identity_offer(o->identity, ssl, &unusable) < 0) {
		SSL_free(ssl);
		link_fail(l, &unusable);
		return;
	}
	conn_start_tls(l->conn, ssl, S(""));
}

static bool is_idle(const struct link *l)
{
	return l->session != NULL && l->session->nstreams == 0;
}

static bool make_room(struct pool *p)
{
	struct link *l = TAILQ_FIRST(&p->links);

	if (p->nlinks < POOL_LINKS_MAX)
		return true;
	while (l != NULL && !is_idle(l))
		l = TAILQ_NEXT(l, in_pool);
	if (l != NULL)
		link_close(l, "idle");
	return l != NULL;
}

static void link_new(struct origin *o)
{
	struct pool *p = o->pool;
	struct link *l = NEW(struct link);

	l->origin = o;
	TAILQ_INSERT_TAIL(&p->links, l, in_pool);
	p->nlinks++;
	o->nlinks++;
	o->nconnecting++;
	dial_start(&l->dial, p->gateway->dialler, &o->to, on_dialled);
}

static size_t links_wanted(const struct origin *o)
{
	return o->speaks_http1 ? o->nwaiting : MIN(o->nwaiting, 1);
}

/* Serves the queue from the links there are, and dials for the rest. */
static void on_tend(struct deferred *d)
{
	struct origin *o = CONTAINER_OF(d, struct origin, tend);
	struct refusal full;

	while (o->nwaiting > 0 && !LIST_EMPTY(&o->ready))
		give_turn(o, NULL);
	while (o->nconnecting < links_wanted(o)) {
		if (make_room(o->pool)) {
			link_new(o);
			continue;
		}
		refusal_fill(&full, 503, "%d upstream connections are in use",
			     POOL_LINKS_MAX);
		give_turn(o, &full);
	}
}

static void origin_free(struct origin *o)
{
	TAILQ_REMOVE(&o->pool->origins, o, in_pool);
	deferred_cancel(&o->tend);
	SSL_SESSION_free(o->tls_session);
	identity_free(o->identity);
	free(o);
}

static bool origin_is(const struct origin *o, struct origin_key key)
{
	return o->carrier == key.carrier && endpoint_eq(&o->to, key.to) &&
	       host_eq(&o->name, key.name) &&
	       identity_is(o->identity, key.certificate, key.bundle);
}

static struct origin *origin_for(struct pool *p, struct origin_key key)
{
	struct origin *o = TAILQ_FIRST(&p->origins);

	while (o != NULL && !origin_is(o, key))
		o = TAILQ_NEXT(o, in_pool);
	if (o != NULL) {
		TAILQ_REMOVE(&p->origins, o, in_pool);
	} else {
		o = NEW(struct origin);
		o->pool = p;
		o->to = *key.to;
		o->name = *key.name;
		o->carrier = key.carrier;
		if (key.certificate != NULL)
			o->identity = identity_new(key.certificate, key.bundle);
		o->speaks_http1 = key.carrier == CARRIER_HTTP1 ||
				  key.carrier == CARRIER_TLS_HTTP1;
		TAILQ_INIT(&o->waiting);
	}
	TAILQ_INSERT_HEAD(&p->origins, o, in_pool);
	if (!timer_running(&p->sweep))
		timer_start(&p->sweep, SWEEP_MS);
	return o;
}

struct http_stream *pool_open(struct pool *p, struct origin_key key,
			      struct pool_wait *w)
{
	struct origin *o = origin_for(p, key);
	struct link *l;

	REQUIRE(w->origin == NULL);
	while ((l = LIST_FIRST(&o->ready)) != NULL) {
		struct http_stream *s = l->session->ops->open(l->session);

		if (s != NULL)
			return s;
		set_ready(l, false);
	}
	if (w->had_turn)
		TAILQ_INSERT_HEAD(&o->waiting, w, link);
	else
		TAILQ_INSERT_TAIL(&o->waiting, w, link);
	w->origin = o;
	o->nwaiting++;
	tend_later(o);
	return NULL;
}

/* Closing a link ends requests, but never another link. */
static void close_links(struct pool *p,
			const char *(*fault_of)(const struct link *l))
{
	for (struct link *l = TAILQ_FIRST(&p->links), *next; l != NULL;
	     l = next) {
		const char *fault = fault_of(l);

		next = TAILQ_NEXT(l, in_pool);
		if (fault != NULL)
			link_close(l, fault);
	}
}

/* A private key is not kept for the sake of a session. */
static void drop_spare_origins(struct pool *p, size_t kept)
{
	for (struct origin *o = TAILQ_FIRST(&p->origins), *next; o != NULL;
	     o = next) {
		next = TAILQ_NEXT(o, in_pool);
		if (o->nlinks > 0 || o->nwaiting > 0)
			continue;
		if (kept > 0 && o->identity == NULL)
			kept--;
		else
			origin_free(o);
	}
}

static const char *if_denied(const struct link *l)
{
	struct refusal why;

	return dial_is_denied(&l->dial, l->origin->pool->gateway->policy, &why)
		       ? "the policy now denies the address of this host"
		       : NULL;
}

static const char *if_revoked(const struct link *l)
{
	const struct origin *o = l->origin;

	return o->identity != NULL && !identity_stands(o->identity,
						       o->pool->gateway, &o->to)
		       ? "the client certificate has been revoked"
		       : NULL;
}

static const char *if_stale(const struct link *l)
{
	uint64_t now_ms = loop_now_ms(l->origin->pool->gateway->loop);

	return is_idle(l) && now_ms >= l->used_ms + POOL_IDLE_MS ? "idle"
								 : NULL;
}

static const char *always(UNUSED const struct link *l)
{
	return "the sandbox has ended";
}

void pool_review(struct pool *p)
{
	close_links(p, if_denied);
}

void pool_revoke(struct pool *p)
{
	close_links(p, if_revoked);
	drop_spare_origins(p, SPARE_ORIGINS_MAX);
}

static void on_sweep(struct timer *t)
{
	struct pool *p = CONTAINER_OF(t, struct pool, sweep);

	close_links(p, if_stale);
	drop_spare_origins(p, SPARE_ORIGINS_MAX);
	if (p->nlinks > 0)
		timer_start(t, SWEEP_MS);
}

struct pool *pool_new(struct gateway *g)
{
	struct pool *p = NEW(struct pool);

	p->gateway = g;
	TAILQ_INIT(&p->origins);
	TAILQ_INIT(&p->links);
	timer_init(&p->sweep, g->loop, on_sweep);
	return p;
}

void pool_free(struct pool *p)
{
	close_links(p, always);
	drop_spare_origins(p, 0);
	timer_stop(&p->sweep);
	free(p);
}
