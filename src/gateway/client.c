#include "gateway/client.h"

#include "base/mem.h"
#include "gateway/action.h"
#include "gateway/exchange.h"
#include "gateway/journal.h"
#include "gateway/lease.h"
#include "gateway/leaves.h"
#include "gateway/smtp/session.h"
#include "gateway/tls.h"
#include "http/alpn.h"
#include "policy/kind_smtp.h"

#define HANDSHAKE_MS 30000
/* Off the web's ports, a denied client may be waiting for a greeting. */
#define DENIED_SILENCE_MS 5000

struct client {
	struct activity activity;
	struct route route;
	struct conn *conn; /* until the session takes it */
	struct buf hello;  /* until we have a certificate to answer it with */
	struct timer patience;
	struct http_session *session;
	bool has_asked; /* then the log has its requests, and needs no more */
};

static void client_free(struct client *c)
{
	activity_end(&c->activity);
	timer_stop(&c->patience);
	conn_close(c->conn);
	buf_fini(&c->hello);
	free(c);
}

/* Whether every request on this connection would be denied. */
static bool is_denied(const struct client *c, struct refusal *why)
{
	const struct route *r = &c->route;
	struct admission a;

	policy_admit(c->activity.gateway->policy,
		     route_destination(r, route_tls_name(r)), &a);
	if (!a.verdict.allow)
		refusal_of_verdict(why, &a.verdict, &r->to);
	return !a.verdict.allow ||
	       (route_is_tls(r) && route_check_sni(r, why) < 0);
}

static void advise_exemption(const struct client *c, struct refusal *why)
{
	refusal_advise(why,
		       "have the client trust $SSL_CERT_FILE, or add %s to "
		       "tls_interception_exemptions",
		       c->route.to.host.text);
}

/* Ends a connection that carried no request. A denial is the better reason. */
static void end_unused(struct client *c, const struct refusal *why, bool failed)
{
	struct audit_record record = {0};
	struct refusal denial;

	route_record(&c->route, &record);
	refusal_record(why, &record);
	if (!failed)
		record.verdict = AUDIT_ALLOW;
	if (is_denied(c, &denial))
		refusal_record(&denial, &record);
	journal_add(c->activity.gateway->journal, &record);
	client_free(c);
}

static void on_request(void *owner, struct http_stream *s,
		       struct http_msg *head, const struct err *fault)
{
	struct client *c = owner;

	c->has_asked = true;
	if (policy_reserves(&c->route.to.host))
		action_start(c->activity.gateway, &c->route, s, head, fault);
	else
		exchange_start(c->activity.gateway, &c->route, s, head, fault);
}

/* Some clients look at the certificate only when the handshake is over. */
static void on_close(void *owner)
{
	struct client *c = owner;
	struct refusal why;

	if (c->has_asked) {
		client_free(c);
		return;
	}
	refusal_fill(&why, 502, "the client left without a request%s",
		     route_is_tls(&c->route)
			     ? ", perhaps because it rejects our certificate"
			     : "");
	if (route_is_tls(&c->route))
		advise_exemption(c, &why);
	end_unused(c, &why, false);
}

static void begin_session(struct client *c, bool http2)
{
	static const struct http_session_events events = {
		.on_request = on_request,
		.on_close = on_close,
	};

	conn_set_idle(c->conn, CONN_IDLE_MS);
	c->session = (http2 ? h2_new : h1_new)(TAKE(c->conn), HTTP_SERVER,
					       &events, c);
}

static void on_silence(struct timer *t)
{
	struct client *c = CONTAINER_OF(t, struct client, patience);
	struct refusal why;
	struct err e;

	if (c->has_asked || !is_denied(c, &why))
		return;
	err_fill(&e, ERR_DENIED, "the client sent no request");
	c->session->ops->end(c->session, &e);
}

/* HTTP clients name their protocol, and mail clients do not. */
static bool is_mail_client(const struct client *c)
{
	const unsigned char *protocol = NULL;
	unsigned len = 0;

	SSL_get0_alpn_selected(conn_ssl(c->conn), &protocol, &len);
	return c->route.to.port == PORT_SUBMISSIONS && len == 0;
}

static void turn_mail_away(struct client *c)
{
	struct refusal why;

	if (!is_denied(c, &why)) {
		refusal_fill(&why, 403, "this port has no mail rule");
		refusal_advise(
			&why,
			"add an smtp rule with port: 465, or add %s to tls_interception_exemptions",
			c->route.to.host.text);
	}
	smtp_turn_away(TAKE(c->conn), &why);
	end_unused(c, &why, true);
}

static void on_secure(void *owner)
{
	struct client *c = owner;
	struct refusal why;

	if (is_mail_client(c)) {
		turn_mail_away(c);
		return;
	}
	if (!port_is_web(c->route.to.port) && is_denied(c, &why)) {
		timer_init(&c->patience, c->activity.gateway->loop, on_silence);
		timer_start(&c->patience, DENIED_SILENCE_MS);
	}
	begin_session(c, alpn_chose_http2(conn_ssl(c->conn)));
}

static void on_handshake_error(void *owner, const struct err *e)
{
	struct client *c = owner;
	struct refusal why;

	refusal_fill(&why, 502,
		     "the client did not accept our certificate (%s)", e->text);
	advise_exemption(c, &why);
	end_unused(c, &why, true);
}

static void send_alert(struct client *c, uint8_t description,
		       const struct refusal *why)
{
	const uint8_t alert[] = {
		SSL3_RT_ALERT, TLS1_2_VERSION_MAJOR, TLS1_2_VERSION_MINOR, 0, 2,
		SSL3_AL_FATAL, description,
	};

	conn_write(c->conn, slice_of(alert, sizeof(alert)));
	end_unused(c, why, true);
}

static void on_patience_over(struct timer *t)
{
	struct refusal why;

	lease_explain(&why);
	send_alert(CONTAINER_OF(t, struct client, patience),
		   SSL_AD_INTERNAL_ERROR, &why);
}

static void try_handshake(struct client *c)
{
	struct gateway *g = c->activity.gateway;
	const struct host *name = route_tls_name(&c->route);
	X509 *leaf = NULL;
	enum leaf_state state = leaves_get(g->leaves, name, &leaf);
	SSL *ssl = state == LEAF_READY ? tls_server(g->tls, leaf) : NULL;
	struct refusal why;

	if (state == LEAF_PENDING)
		return;
	if (ssl == NULL) {
		refusal_fill(&why, 403, "the vault signs no certificate for %s",
			     name->text);
		send_alert(c, SSL_AD_ACCESS_DENIED, &why);
		return;
	}
	timer_stop(&c->patience);
	conn_set_idle(c->conn, HANDSHAKE_MS);
	conn_pause(c->conn, false);
	conn_start_tls(c->conn, ssl, buf_slice(&c->hello));
	buf_fini(&c->hello);
}

static void review(struct activity *a)
{
	struct client *c = CONTAINER_OF(a, struct client, activity);

	if (buf_len(&c->hello) > 0)
		try_handshake(c);
}

/* Its last bytes may be a request, or say why there was none. */
static bool has_work(const struct activity *a)
{
	const struct client *c = CONTAINER_OF(a, struct client, activity);

	return !c->has_asked && buf_len(&c->hello) == 0;
}

static void stop(struct activity *a)
{
	struct client *c = CONTAINER_OF(a, struct client, activity);
	struct refusal why;
	struct err e;

	err_fill(&e, ERR_UNAVAILABLE, "the sandbox has ended");
	refusal_of_error(&why, &e);
	if (c->session != NULL)
		c->session->ops->end(c->session, &e);
	else
		end_unused(c, &why, false);
}

void client_start(struct gateway *g, const struct route *route,
		  struct conn *conn, struct slice heard)
{
	static const struct activity_ops ops = {true, review, has_work, stop};
	static const struct conn_events handshake = {
		.on_secure = on_secure,
		.on_error = on_handshake_error,
	};
	struct client *c = NEW(struct client);

	activity_begin(&c->activity, g, &ops);
	c->route = *route;
	c->conn = conn;
	if (!route_is_tls(route)) {
		begin_session(c, route->greeting.protocol == PROTOCOL_HTTP2);
		c->session->ops->feed(c->session, heard);
		return;
	}
	conn_own(conn, &handshake, c);
	conn_pause(conn, true);
	c->hello = buf_new(heard.len);
	buf_put(&c->hello, heard);
	timer_init(&c->patience, g->loop, on_patience_over);
	timer_start(&c->patience, LEASE_WAIT_MS);
	try_handshake(c);
}
