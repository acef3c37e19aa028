#include "client/dial.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <stdio.h>

#include "base/fd.h"
#include "http/verify.h"

#define CONNECT_S 15

static bool is_visible(struct slice text)
{
	for (size_t i = 0; i < text.len; i++)
		if (text.ptr[i] <= ' ' || text.ptr[i] > '~' ||
		    slice_has(S("@?#"), text.ptr[i]))
			return false;
	return true;
}

/* Any name will do that the resolver knows, such as localhost. */
static int parse_host(struct slice text, struct host *out, struct err *e)
{
	if (host_parse(text, out, e) == 0)
		return 0;
	*out = (struct host){0};
	return text.len > 0 && slice_to_str(text, out->text, sizeof(out->text))
		       ? 0
		       : -1;
}

static int load_roots(struct origin *o, const char *roots, struct err *e)
{
	verify_init();
	o->verifier = SSL_CTX_new(TLS_client_method());
	REQUIRE(o->verifier != NULL);
	verify_servers(o->verifier);
	if (roots == NULL)
		SSL_CTX_set_default_verify_paths(o->verifier);
	else if (!SSL_CTX_load_verify_file(o->verifier, roots))
		return err_set(e, ERR_INVALID,
			       "%s is no readable file of PEM certificates",
			       roots);
	return 0;
}

int origin_init(struct origin *o, const char *url, const char *roots,
		struct err *e)
{
	struct slice text = slice_str(url), host;
	bool tls = slice_starts_nocase(text, S("https://"));
	struct slice scheme = tls ? S("https://") : S("http://");
	struct slice rest = slice_skip(text, scheme.len);

	*o = (struct origin){.tls = tls,
			     .to.port = tls ? PORT_HTTPS : PORT_HTTP};
	/* It is not quoted: it may have a password. */
	if (!slice_starts_nocase(text, scheme) || !is_visible(text))
		return err_set(
			e, ERR_INVALID,
			"the server's URL must be like https://HOST:PORT, with no user and no query");
	while (slice_ends(rest, S("/")))
		rest.len--;
	o->authority = slice_head(rest, slice_find(rest, '/'));
	o->prefix = slice_skip(rest, o->authority.len);
	if (host_split_port(o->authority, &host, &o->to.port, e) < 0 ||
	    parse_host(host, &o->to.host, e) < 0)
		return err_wrap(e, "the server's URL");
	return tls ? load_roots(o, roots, e) : 0;
}

void origin_fini(struct origin *o)
{
	SSL_CTX_free(TAKE(o->verifier));
}

bool origin_is_private(const struct origin *o)
{
	const struct host *h = &o->to.host;

	if (o->tls)
		return true;
	if (h->is_addr && addr_is_v4(&h->addr))
		return addr_v4(&h->addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return strcmp(h->text, h->is_addr ? "::1" : "localhost") == 0;
}

static int connect_to(const struct addrinfo *a, struct err *e)
{
	AUTO(closep)
	int fd = socket(a->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	const struct timeval patience = {CONNECT_S};

	if (fd < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience,
		       sizeof(patience)) < 0 ||
	    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) <
		    0)
		return err_sys(e, "make a socket");
	if (connect(fd, a->ai_addr, a->ai_addrlen) < 0) {
		if (errno == EINPROGRESS)
			errno = ETIMEDOUT;
		return err_sys(e, "connect");
	}
	return fd_nonblock(fd, e) < 0 ? -1 : TAKE_FD(fd);
}

static int connect_any(const struct endpoint *to, struct err *e)
{
	const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
	struct addrinfo *found = NULL;
	char port[sizeof("65535")];
	int fd = -1;

	snprintf(port, sizeof(port), "%u", to->port);
	int fault = getaddrinfo(to->host.text, port, &hints, &found);
	if (fault != 0)
		return err_set(e, ERR_UNAVAILABLE, "%s", gai_strerror(fault));
	for (const struct addrinfo *a = found; a != NULL && fd < 0;
	     a = a->ai_next)
		fd = connect_to(a, e);
	freeaddrinfo(found);
	return fd;
}

struct handshake {
	struct conn *conn;
	int result;
	struct err *e;
};

static void on_secure(void *owner)
{
	struct handshake *h = owner;

	h->result = 0;
	conn_pause(h->conn, true);
	loop_stop(conn_loop(h->conn));
}

static void on_error(void *owner, const struct err *e)
{
	struct handshake *h = owner;

	h->result = -1;
	*h->e = *e;
	loop_stop(conn_loop(h->conn));
}

static void on_eof(void *owner)
{
	struct err e;

	err_fill(&e, ERR_FAILED, "it hung up, or spoke out of turn");
	on_error(owner, &e);
}

static void on_data(void *owner, UNUSED struct slice data)
{
	on_eof(owner);
}

static int shake_hands(const struct origin *o, struct conn *conn, struct err *e)
{
	static const struct conn_events events = {on_secure, on_data, on_eof,
						  .on_error = on_error};
	struct handshake h = {conn, -1, e};

	conn_own(conn, &events, &h);
	conn_set_idle(conn, (uint64_t)CONNECT_S * 1000);
	conn_start_tls(conn, verify_connection(o->verifier, &o->to.host),
		       S(""));
	loop_run(conn_loop(conn));
	conn_set_idle(conn, CONN_IDLE_MS);
	conn_pause(conn, false);
	return h.result;
}

int origin_dial(const struct origin *o, struct loop *loop, struct conn **out,
		struct err *e)
{
	int fd = connect_any(&o->to, e);

	if (fd < 0)
		return err_wrap(
			e,
			"cannot reach %.*s (start `airlock serve`, or set AIRLOCK_URL)",
			SLICE_FMT(o->authority));
	*out = conn_new(loop, fd);
	if (!o->tls || shake_hands(o, *out, e) == 0)
		return 0;
	conn_abort(TAKE(*out));
	return err_wrap(e, "TLS with %.*s (--ca names its roots)",
			SLICE_FMT(o->authority));
}
