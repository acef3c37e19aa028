#include "gateway/login.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/mem.h"
#include "gateway/journal.h"
#include "gateway/lease.h"
#include "gateway/leaves.h"
#include "gateway/tls.h"
#include "http/alpn.h"

static void keep(char **copy, const char *text)
{
	free(*copy);
	*copy = xstrdup(text);
}

/* Sets l->binding. A session stays with the secret that it began with. */
static int judge(struct login *l, struct refusal *why)
{
	const struct policy *p = l->activity.gateway->policy;
	struct admission a;

	l->binding = NULL;
	policy_admit(p, (struct destination){&l->to}, &a);
	if (!a.verdict.allow) {
		refusal_of_verdict(why, &a.verdict, &l->to);
		return -1;
	}
	if (dial_is_denied(&l->dial, p, why))
		return -1;
	if (a.login == NULL || a.login->kind != l->ops->binding_kind)
		return refusal_set(why, 403,
				   "no credential rule logs in to this port");
	l->binding = a.login;
	if (l->wants_server && (strcmp(l->reference, a.login->reference) != 0 ||
				!l->ops->is_granted(l)))
		return refusal_set(why, 403, "the credential rule has changed");
	keep(&l->rule, a.verdict.rule);
	keep(&l->rule_id, a.login->rule_id);
	keep(&l->reference, a.login->reference);
	return 0;
}

struct audit_record login_record(const struct login *l)
{
	return (struct audit_record){
		.kind = l->ops->audit_kind,
		.verdict = AUDIT_ALLOW,
		.host = slice_str(l->to.host.text),
		.port = l->to.port,
		.rule = slice_str(l->rule),
		.credential_rule = slice_str(l->rule_id),
		.secret = slice_str(l->used_secret ? l->reference : NULL),
	};
}

static void record(struct login *l, const struct refusal *why)
{
	struct refusal denial;

	/* Leaving before being told does not keep a denial out of the log. */
	if (!l->wants_server && judge(l, &denial) < 0)
		why = &denial;

	struct audit_record r = login_record(l);

	r.time_ms = l->began_ms;
	r.bytes_sent = l->bytes_sent;
	r.bytes_received = l->bytes_received;
	r.scrubbed = l->scrub.search.hits;
	if (l->ops->describe != NULL)
		l->ops->describe(l, &r);
	if (why != NULL)
		refusal_record(why, &r);
	journal_add(l->activity.gateway->journal, &r);
}

static void on_reap(struct deferred *d)
{
	struct login *l = CONTAINER_OF(d, struct login, reap);

	secret_free(l->secret);
	stream_fini(&l->scrub);
	buf_fini(&l->hello);
	SSL_SESSION_free(l->tls_session);
	free(l->rule);
	free(l->rule_id);
	free(l->reference);
	l->ops->free(l);
}

void login_end(struct login *l, const struct refusal *why)
{
	if (l->ended)
		return;
	if (why != NULL)
		l->ops->explain(l, why);
	l->ended = true;
	record(l, why);
	activity_end(&l->activity);
	timer_stop(&l->patience);
	dial_cancel(&l->dial);
	conn_close(TAKE(l->guest));
	(why == NULL ? conn_close : conn_abort)(TAKE(l->server));
	loop_defer(l->activity.gateway->loop, &l->reap, on_reap);
}

void login_refuse(struct login *l, uint16_t status, const char *fmt, ...)
{
	struct refusal why = {.status = status};
	va_list ap;

	va_start(ap, fmt);
	vsnprintf(why.reason, sizeof(why.reason), fmt, ap);
	va_end(ap);
	login_end(l, &why);
}

bool login_check(struct login *l)
{
	struct refusal why;

	if (!l->ended && judge(l, &why) < 0)
		login_end(l, &why);
	return !l->ended;
}

/*
 * Once the server answers the guest, it alone is paused for a guest that does
 * not read: one that writes everything first would otherwise never get to.
 */
static void update_pauses(struct login *l)
{
	if (l->ended)
		return;
	conn_pause(l->guest, l->guest_held || l->awaits_leaf ||
				     l->server_full ||
				     (l->guest_full && !l->admitted));
	if (l->server != NULL)
		conn_pause(l->server, l->guest_full);
}

void login_hold_guest(struct login *l, bool held)
{
	l->guest_held = held;
	update_pauses(l);
}

void login_to_server(struct login *l, struct slice data)
{
	if (l->ended || conn_write(l->server, data))
		return;
	l->server_full = true;
	update_pauses(l);
}

void login_to_guest(struct login *l, struct slice data)
{
	if (l->ended || l->guest_shakes)
		return;
	l->bytes_received += data.len;
	if (conn_write(l->guest, data))
		return;
	l->guest_full = true;
	update_pauses(l);
}

void login_scrub_to_guest(struct login *l, struct slice data, bool last)
{
	if (!l->activity.gateway->scrubs) {
		login_to_guest(l, data);
		return;
	}
	do
		login_to_guest(l, stream_step(&l->scrub, &data, last));
	while (data.len > 0);
}

static void on_guest_data(void *owner, struct slice data)
{
	struct login *l = owner;

	l->bytes_sent += data.len;
	l->ops->on_guest_data(l, data);
}

static void on_guest_eof(void *owner)
{
	struct login *l = owner;

	l->guest_ended = true;
	if (l->ops->on_guest_end != NULL)
		l->ops->on_guest_end(l);
	else
		login_end(l, NULL);
}

static void on_guest_drain(void *owner)
{
	struct login *l = owner;

	l->guest_full = false;
	update_pauses(l);
}

/* A reset is how many clients leave, so it is no failure of ours. */
static void on_guest_error(void *owner, const struct err *e)
{
	struct login *l = owner;
	struct refusal why;

	refusal_fill(&why, 502,
		     "the client did not accept our certificate (%s)", e->text);
	refusal_advise(&why, "have the client trust $SSL_CERT_FILE");
	login_end(l, l->guest_shakes ? &why : NULL);
}

static void on_guest_secure(void *owner)
{
	struct login *l = owner;
	const char *sni = SSL_get_servername(conn_ssl(l->guest),
					     TLSEXT_NAMETYPE_host_name);
	struct host name;
	struct err e;

	l->guest_shakes = false;
	if (sni != NULL && (host_parse(slice_str(sni), &name, &e) < 0 ||
			    !host_eq(&name, &l->to.host)))
		login_refuse(l, 403,
			     "the connection is to %s, but SNI names another",
			     l->to.host.text);
	else if (l->ops->on_guest_secure != NULL)
		l->ops->on_guest_secure(l);
}

static void try_handshake(struct login *l)
{
	struct gateway *g = l->activity.gateway;
	X509 *leaf = NULL;
	enum leaf_state state = leaves_get(g->leaves, &l->to.host, &leaf);
	SSL *ssl = state == LEAF_READY ? tls_server(g->tls, leaf) : NULL;

	if (state == LEAF_PENDING)
		return;
	if (ssl == NULL) {
		login_refuse(l, 403, "the vault signs no certificate for %s",
			     l->to.host.text);
		return;
	}
	alpn_serve_only(ssl, l->ops->alpn);
	conn_start_tls(l->guest, ssl, buf_slice(&l->hello));
	buf_fini(&l->hello);
	l->awaits_leaf = false;
	update_pauses(l);
}

void login_secure_guest(struct login *l, struct slice hello)
{
	if (l->ended)
		return;
	l->hello = buf_new(hello.len);
	buf_put(&l->hello, hello);
	l->guest_shakes = l->awaits_leaf = true;
	try_handshake(l);
	update_pauses(l);
}

static void on_server_data(void *owner, struct slice data)
{
	struct login *l = owner;

	l->ops->on_server_data(l, data);
}

static void on_server_eof(void *owner)
{
	struct login *l = owner;

	if (l->admitted)
		login_end(l, NULL);
	else
		login_refuse(l, 502, "the server hung up during the login");
}

static void on_server_drain(void *owner)
{
	struct login *l = owner;

	l->server_full = false;
	update_pauses(l);
}

static void on_server_error(void *owner, const struct err *e)
{
	struct login *l = owner;
	struct refusal why;

	refusal_of_error(&why, e);
	if (l->server_shakes && tls_lacked_root(conn_ssl(l->server)))
		refusal_advise(&why, "if a private CA signed it, name that CA "
				     "with --upstream-ca");
	login_end(l, l->admitted && l->guest_ended ? NULL : &why);
}

static void on_server_secure(void *owner)
{
	struct login *l = owner;

	l->server_shakes = false;
	l->ops->on_server_secure(l);
}

void login_secure_server(struct login *l)
{
	if (l->ended)
		return;

	SSL *ssl = tls_client(l->activity.gateway->tls, &l->to.host, false,
			      &l->tls_session);
	struct slice alpn = slice_str(l->ops->alpn);

	REQUIRE(SSL_set_alpn_protos(ssl, alpn.ptr, (unsigned)alpn.len) == 0);
	if (!l->verified)
		SSL_set_verify(ssl, SSL_VERIFY_NONE, NULL);
	l->server_shakes = true;
	conn_start_tls(l->server, ssl, S(""));
}

static void on_dialled(struct dial *d, int fd, const struct refusal *why)
{
	static const struct conn_events events = {
		.on_secure = on_server_secure,
		.on_data = on_server_data,
		.on_eof = on_server_eof,
		.on_drain = on_server_drain,
		.on_error = on_server_error,
	};
	struct login *l = CONTAINER_OF(d, struct login, dial);
	char text[ENDPOINT_TEXT_SIZE];
	struct refusal unwaived;

	if (fd < 0) {
		login_end(l, why);
		return;
	}
	l->server = conn_new(l->activity.gateway->loop, fd);
	conn_own(l->server, &events, l);
	if (!l->verified && !d->peer.tls_waived) {
		refusal_fill(&unwaived, 403,
			     "the rule does without verified TLS, which only "
			     "the operator can allow");
		refusal_advise(&unwaived, "--waive-tls %s",
			       endpoint_format(&l->to, text));
		login_end(l, &unwaived);
	} else if (login_check(l)) {
		l->ops->on_dialled(l);
	}
}

/* Keeps a copy, so that no protocol has to wait in mid-exchange. */
static void borrow(struct login *l)
{
	struct gateway *g = l->activity.gateway;
	struct refusal why;
	struct slice value;
	enum loan loan = lease_borrow(g->lease, l->binding, &value, &why);

	if (loan == LOAN_REFUSED)
		login_end(l, &why);
	if (loan != LOAN_READY)
		return;
	secret_free(l->secret);
	l->secret = secret_new(value);
	if (!TAKE_LEAVING(l->dialling, true))
		dial_start(&l->dial, g->dialler, &l->to, on_dialled);
}

void login_dial(struct login *l, bool verified)
{
	if (l->ended)
		return;
	REQUIRE(l->binding != NULL && !l->wants_server);
	l->wants_server = true;
	l->verified = verified;
	borrow(l);
}

struct slice login_secret(struct login *l)
{
	REQUIRE(l->secret != NULL);
	if (l->ended)
		return S("");
	REQUIRE(l->verified ? conn_ssl(l->server) != NULL && !l->server_shakes
			    : l->dial.peer.tls_waived);
	l->used_secret = true;
	return secret_expose(l->secret);
}

void login_admit(struct login *l, uint64_t idle_ms)
{
	if (l->ended)
		return;
	l->admitted = true;
	secret_free(TAKE(l->secret));
	timer_stop(&l->patience);
	conn_set_idle(l->guest, idle_ms);
	conn_set_idle(l->server, idle_ms);
	update_pauses(l);
}

static void on_patience_over(struct timer *t)
{
	login_refuse(CONTAINER_OF(t, struct login, patience), 504,
		     "the login took over %d seconds",
		     LOGIN_PATIENCE_MS / 1000);
}

/* A guest that has yet to ask for the server is told when it does. */
static void review(struct activity *a)
{
	struct login *l = CONTAINER_OF(a, struct login, activity);
	struct refusal why;
	int result = judge(l, &why);

	if (l->wants_server) {
		if (result < 0 ||
		    lease_stands(a->gateway->lease, l->binding, &why) < 0)
			login_end(l, &why);
		else if (!l->admitted)
			borrow(l);
	}
	if (!l->ended && l->awaits_leaf)
		try_handshake(l);
}

static bool has_work(const struct activity *a)
{
	const struct login *l = CONTAINER_OF(a, struct login, activity);

	return !l->guest_ended || !l->admitted || !conn_flushed(l->server);
}

static void stop(struct activity *a)
{
	login_end(CONTAINER_OF(a, struct login, activity), NULL);
}

void login_begin(struct login *l, const struct login_ops *ops,
		 struct gateway *g, struct conn *guest,
		 const struct endpoint *to)
{
	static const struct activity_ops activity = {true, review, has_work,
						     stop};
	static const struct conn_events events = {
		.on_secure = on_guest_secure,
		.on_data = on_guest_data,
		.on_eof = on_guest_eof,
		.on_drain = on_guest_drain,
		.on_error = on_guest_error,
	};

	activity_begin(&l->activity, g, &activity);
	l->ops = ops;
	l->to = *to;
	l->guest = guest;
	l->began_ms = loop_now_ms(g->loop);
	conn_own(guest, &events, l);
	stream_init(&l->scrub, credentials_scrubber(g->credentials));
	timer_init(&l->patience, g->loop, on_patience_over);
	timer_start(&l->patience, LOGIN_PATIENCE_MS);
	review(&l->activity);
}
