#include "server/listener.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "http/alpn.h"
#include "server/dispatch.h"
#include "server/fleet/trust.h"
#include "server/tls.h"

#define TLS_HANDSHAKE 0x16 /* the first byte of one */
#define CONNECTIONS_MAX 16384
#define ACCEPTS_PER_TURN 32
#define OUT_OF_ROOM_MS 100
/* For a handshake and a head to arrive whole, however they trickle. */
#define FIRST_REQUEST_MS 20000
/* Longer than load balancers and E2B's SDKs keep an idle connection. */
#define NEXT_REQUEST_MS 640000

struct client {
	struct listener *listener;
	int fd;		    /* the connection's */
	struct watch first; /* for its first byte; until then, fd is ours */
	struct conn *conn;  /* until the session takes it */
	struct http_session *session;
	struct timer patience;
	bool known;		 /* it has shown a key or a token */
	struct vetting *vetting; /* of one that says it is a node */
	struct buf early;	 /* what it sends meanwhile */
	TAILQ_ENTRY(client) link;
};

struct listener {
	struct server *server;
	int fd;
	char *url;
	bool for_nodes;
	SSL_CTX *tls;	    /* the operator's, which every client must use */
	SSL_CTX *local_tls; /* or else ours, for those that want it */
	struct watch watch;
	struct timer rest;
	TAILQ_HEAD(, client) clients; /* by their last request, oldest first */
	size_t count, most;
};

static void client_free(void *owner)
{
	struct client *c = owner;

	TAILQ_REMOVE(&c->listener->clients, c, link);
	c->listener->count--;
	timer_stop(&c->patience);
	watch_stop(&c->first);
	if (c->conn == NULL && c->session == NULL)
		closep(&c->fd);
	conn_abort(c->conn);
	vetting_cancel(c->vetting);
	buf_fini(&c->early);
	free(c);
}

static void client_end(struct client *c)
{
	struct err e;

	err_fill(&e, ERR_UNAVAILABLE, "the server closed the connection");
	if (c->session != NULL)
		c->session->ops->end(c->session, &e);
	else
		client_free(c);
}

static bool is_idle(const struct client *c)
{
	return c->session == NULL || c->session->nstreams == 0;
}

static void on_patience_over(struct timer *t)
{
	struct client *c = CONTAINER_OF(t, struct client, patience);

	if (is_idle(c))
		client_end(c);
	else
		timer_start(t, NEXT_REQUEST_MS);
}

static void on_request(void *owner, struct http_stream *s,
		       struct http_msg *head, const struct err *fault)
{
	struct client *c = owner;

	TAILQ_REMOVE(&c->listener->clients, c, link);
	TAILQ_INSERT_TAIL(&c->listener->clients, c, link);
	timer_start(&c->patience, NEXT_REQUEST_MS);
	dispatch(c->listener->server, s, head, fault, &c->known,
		 c->listener->for_nodes);
}

static void begin_session(void *owner)
{
	static const struct http_session_events events = {
		.on_request = on_request, .on_close = client_free};
	struct client *c = owner;
	const SSL *ssl = conn_ssl(c->conn);

	c->session = (ssl != NULL && alpn_chose_http2(ssl) ? h2_new : h1_new)(
		TAKE(c->conn), HTTP_SERVER, &events, c);
	c->session->eof_is_leaving = true;
}

static void on_handshake_error(void *owner, UNUSED const struct err *e)
{
	client_free(owner);
}

static void on_vetted(void *owner, bool good)
{
	struct client *c = owner;
	AUTO(buf_fini) struct buf early = TAKE_LEAVING(c->early, buf_new(0));

	c->vetting = NULL;
	if (!good || early.bad) {
		client_free(c);
		return;
	}
	c->known = true;
	conn_pause(c->conn, false);
	begin_session(c);
	c->session->ops->feed(c->session, buf_slice(&early));
}

static void on_early_data(void *owner, struct slice data)
{
	buf_put(&((struct client *)owner)->early, data);
}

static void vet(void *owner)
{
	struct client *c = owner;
	struct server *s = c->listener->server;

	trust_keep_alive(s, c->fd);
	conn_join_records(c->conn);
	conn_pause(c->conn, true);
	c->early = buf_new_wiped(CONN_READ_MAX);
	c->vetting = trust_vet(s, conn_ssl(c->conn), on_vetted, c);
	if (c->vetting == NULL)
		client_free(c);
}

static void client_connect(struct client *c, SSL_CTX *tls)
{
	static const struct conn_events handshake = {
		.on_secure = begin_session, .on_error = on_handshake_error};
	static const struct conn_events of_node = {
		.on_secure = vet,
		.on_data = on_early_data,
		.on_eof = client_free,
		.on_error = on_handshake_error,
	};

	c->conn = conn_new(c->listener->server->loop, c->fd);
	/* A task may be silent for an hour. */
	conn_set_idle(c->conn, 2 * (uint64_t)CONN_IDLE_MS);
	conn_wipe_input(c->conn);
	if (tls == NULL) {
		begin_session(c);
		return;
	}
	SSL *ssl = SSL_new(tls);
	REQUIRE(ssl != NULL);
	SSL_set_accept_state(ssl);
	conn_own(c->conn, c->listener->for_nodes ? &of_node : &handshake, c);
	conn_start_tls(c->conn, ssl, S(""));
}

static void on_first_byte(struct watch *w, UNUSED int events)
{
	struct client *c = CONTAINER_OF(w, struct client, first);
	struct listener *l = c->listener;
	uint8_t first = 0;

	if (recv(c->fd, &first, 1, MSG_PEEK) < 0 && errno == EAGAIN)
		return;
	watch_stop(w);
	if (first == TLS_HANDSHAKE && l->local_tls == NULL)
		l->local_tls = tls_load_local(l->server->settings);
	client_connect(c, first == TLS_HANDSHAKE ? l->local_tls : NULL);
}

static void client_start(struct listener *l, int fd)
{
	struct client *c = NEW(struct client);

	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	/* What the kernel holds is lost in a cut, and a keeper must still have
	 * it. */
	setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){CONN_READ_MAX},
		   sizeof(int));
	c->listener = l;
	c->fd = fd;
	TAILQ_INSERT_TAIL(&l->clients, c, link);
	l->count++;
	timer_init(&c->patience, l->server->loop, on_patience_over);
	timer_start(&c->patience, FIRST_REQUEST_MS);
	if (l->tls != NULL) {
		client_connect(c, l->tls);
		return;
	}
	watch_init(&c->first, l->server->loop, fd, on_first_byte);
	watch_set(&c->first, WATCH_READ);
}

/* Strangers go first, then those who are idle. Nobody's work is cut short. */
static bool make_room(struct listener *l)
{
	struct client *c, *chosen = NULL;

	TAILQ_FOREACH(c, &l->clients, link) {
		if (!c->known || (chosen == NULL && is_idle(c)))
			chosen = c;
		if (!c->known)
			break;
	}
	if (chosen == NULL)
		return false;
	shutdown(chosen->fd, SHUT_RDWR); /* or it could linger */
	client_end(chosen);
	return true;
}

static void take_a_rest(struct listener *l)
{
	watch_stop(&l->watch);
	timer_start(&l->rest, OUT_OF_ROOM_MS);
}

static void on_rested(struct timer *t)
{
	watch_set(&CONTAINER_OF(t, struct listener, rest)->watch, WATCH_READ);
}

static void on_connection(struct watch *w, UNUSED int events)
{
	struct listener *l = CONTAINER_OF(w, struct listener, watch);

	if (l->count >= l->most && !make_room(l)) {
		take_a_rest(l);
		return;
	}
	for (int i = 0; i < ACCEPTS_PER_TURN && l->count < l->most; i++) {
		int fd = accept4(l->fd, NULL, NULL,
				 SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (fd < 0) {
			if (errno != EAGAIN && errno != ECONNABORTED)
				take_a_rest(l);
			return;
		}
		client_start(l, fd);
	}
}

void addrinfo_freep(struct addrinfo **found)
{
	if (*found != NULL)
		freeaddrinfo(*found);
}

int listener_resolve(const char *address, int flags, struct addrinfo **out,
		     struct err *e)
{
	const struct addrinfo hints = {.ai_flags = AI_NUMERICSERV | flags,
				       .ai_socktype = SOCK_STREAM};
	const char *colon = strrchr(address, ':');
	uint64_t port = 0;

	if (colon == NULL || colon == address ||
	    !slice_to_u64(slice_str(colon + 1), UINT16_MAX, &port))
		return err_set(e, ERR_INVALID,
			       "give HOST:PORT, such as " LISTENER_ADDRESS
			       " or 0.0.0.0:8080");
	struct slice host = slice_of(address, (size_t)(colon - address));
	if (slice_starts(host, S("[")) && slice_ends(host, S("]")))
		host = slice_skip(slice_head(host, host.len - 1), 1);
	AUTO(freep)
	char *name = slice_dup(slice_eq(host, S("localhost")) ? S("127.0.0.1")
							      : host);
	int status = getaddrinfo(name, colon + 1, &hints, out);
	return status == 0
		       ? 0
		       : err_set(e, ERR_INVALID, "%s", gai_strerror(status));
}

static int name_socket(struct listener *l, struct err *e)
{
	struct sockaddr_storage bound = {0};
	socklen_t len = sizeof(bound);
	char host[NI_MAXHOST], port[NI_MAXSERV];

	if (getsockname(l->fd, (struct sockaddr *)&bound, &len) < 0 ||
	    getnameinfo((struct sockaddr *)&bound, len, host, sizeof(host),
			port, sizeof(port),
			NI_NUMERICHOST | NI_NUMERICSERV) != 0)
		return err_sys(e, "name the socket");
	if (l->server->open_to_all &&
	    !slice_starts(slice_str(host), S("127.")) &&
	    strcmp(host, "::1") != 0)
		return err_set(
			e, ERR_DENIED,
			"--no-auth is only for a loopback address; use `airlock key create`");
	bool v6 = bound.ss_family == AF_INET6;
	l->url = xasprintf("%s://%s%s%s:%s", l->tls != NULL ? "https" : "http",
			   v6 ? "[" : "", host, v6 ? "]" : "", port);
	return 0;
}

static int open_socket(struct listener *l, const char *address, struct err *e)
{
	AUTO(addrinfo_freep) struct addrinfo *found = NULL;

	if (listener_resolve(address, 0, &found, e) < 0)
		return -1;
	l->fd = socket(found->ai_family,
		       SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (l->fd < 0 ||
	    setsockopt(l->fd, SOL_SOCKET, SO_REUSEADDR, &(int){1},
		       sizeof(int)) < 0 ||
	    bind(l->fd, found->ai_addr, found->ai_addrlen) < 0)
		return err_sys(e, "bind");
	if (name_socket(l, e) < 0)
		return -1;
	return listen(l->fd, SOMAXCONN) < 0 ? err_sys(e, "listen") : 0;
}

/* Each may need a descriptor to a keeper too, and each sandbox needs two. */
static size_t most_connections(void)
{
	struct rlimit limit = {0};

	getrlimit(RLIMIT_NOFILE, &limit);
	return MIN(limit.rlim_cur / 4, CONNECTIONS_MAX);
}

static int open_port(struct listener *l, struct err *e)
{
	const struct settings *s = l->server->settings;
	const char *address = s->listen != NULL ? s->listen : LISTENER_ADDRESS;

	if (tls_load(s, &l->tls, e) < 0)
		return -1;
	if (open_socket(l, address, e) < 0)
		return err_wrap(e, "--listen %s", address);
	return file_write(s->home.fd, LISTENER_URL_FILE, slice_str(l->url),
			  0600, e);
}

static struct listener *listener_alloc(struct server *s)
{
	struct listener *l = NEW(struct listener);

	*l = (struct listener){s, .fd = -1, .most = most_connections()};
	TAILQ_INIT(&l->clients);
	timer_init(&l->rest, s->loop, on_rested);
	return l;
}

static struct listener *start_accepting(struct listener *l)
{
	watch_init(&l->watch, l->server->loop, l->fd, on_connection);
	watch_set(&l->watch, WATCH_READ);
	return l;
}

int listener_new(struct server *s, struct listener **out, struct err *e)
{
	struct listener *l = listener_alloc(s);

	s->tenant_calls_max = l->most / 2;
	if (open_port(l, e) < 0) {
		listener_free(l);
		return -1;
	}
	*out = start_accepting(l);
	return 0;
}

int listener_new_for_nodes(struct server *s, SSL_CTX *tls,
			   struct listener **out, struct err *e)
{
	const char *address = s->settings->node_listen;
	struct listener *l = listener_alloc(s);

	l->for_nodes = true;
	l->tls = tls;
	REQUIRE(SSL_CTX_up_ref(tls));
	if (open_socket(l, address, e) < 0) {
		listener_free(l);
		return err_wrap(e, "--node-listen %s", address);
	}
	*out = start_accepting(l);
	return 0;
}

const char *listener_url(const struct listener *l)
{
	return l->url;
}

void listener_free(struct listener *l)
{
	if (l == NULL)
		return;
	for (struct client *c = TAILQ_FIRST(&l->clients), *next; c != NULL;
	     c = next) {
		next = TAILQ_NEXT(c, link);
		client_end(c);
	}
	watch_stop(&l->watch);
	timer_stop(&l->rest);
	closep(&l->fd);
	SSL_CTX_free(l->tls);
	SSL_CTX_free(l->local_tls);
	if (!l->for_nodes)
		unlinkat(l->server->settings->home.fd, LISTENER_URL_FILE, 0);
	free(l->url);
	free(l);
}
