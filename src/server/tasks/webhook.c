#include "server/tasks/webhook.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "http/session.h"
#include "http/verify.h"
#include "net/dial.h"
#include "sandbox/vault.h"
#include "server/log.h"
#include "wire/action.h"

#define SIGNED_MAX (4 * MIB)

struct webhooks {
	const struct server *server;
	/* The operator's settings, with the guardrails lifted everywhere. */
	struct net_config vouched_net;
	struct net_pattern everywhere;
	struct dialler *guarded, *vouched;
	SSL_CTX *tls; /* once one is needed */
};

/* Its members are in the order in which it comes to have them. */
struct webhook {
	struct webhooks *all;
	struct webhook_message message;
	void (*on_answer)(void *owner, const struct webhook_answer *a);
	void *owner; /* NULL once it has been told */
	struct vault_call *vault;
	struct http_msg head;
	struct dial *dial;
	struct conn *conn; /* until the session takes it */
	struct http_session *session;
	struct http_stream *stream;
	struct webhook_answer answer;
	struct buf body;
	struct deferred reap;
};

struct webhooks *webhooks_new(const struct server *s)
{
	struct webhooks *all = NEW(struct webhooks);

	all->server = s;
	all->everywhere.kind = PATTERN_ANY;
	all->vouched_net = s->settings->net;
	all->vouched_net.grants = (struct net_patterns){&all->everywhere, 1};
	all->guarded = dialler_new(s->loop, &s->settings->net);
	all->vouched = dialler_new(s->loop, &all->vouched_net);
	return all;
}

void webhooks_free(struct webhooks *all)
{
	dialler_free(all->guarded);
	dialler_free(all->vouched);
	SSL_CTX_free(all->tls);
	explicit_bzero(all, sizeof(*all)); /* it has the proxy's password */
	free(all);
}

static void add_roots(X509_STORE *store, struct slice pem)
{
	BIO *in = BIO_new_mem_buf(pem.ptr, (int)pem.len);
	X509 *root = NULL;

	while (in != NULL && (root = PEM_read_bio_X509(in, NULL, NULL, NULL))) {
		X509_STORE_add_cert(store, root);
		X509_free(root);
	}
	BIO_free(in);
	ERR_clear_error();
}

static SSL_CTX *tls_context(struct webhooks *all)
{
	if (all->tls != NULL)
		return all->tls;
	verify_init();
	all->tls = SSL_CTX_new(TLS_client_method());
	REQUIRE(all->tls != NULL &&
		SSL_CTX_set_min_proto_version(all->tls, TLS1_2_VERSION));
	verify_servers(all->tls);
	SSL_CTX_set_default_verify_paths(all->tls);
	add_roots(SSL_CTX_get_cert_store(all->tls),
		  all->server->upstream_roots);
	return all->tls;
}

/* e is NULL if the answer is whole. */
static void report(struct webhook *w, const struct err *e)
{
	w->answer.error = e;
	w->answer.body = buf_slice(&w->body);
	if (w->owner != NULL)
		w->on_answer(TAKE(w->owner), &w->answer);
}

static void on_head(void *owner, struct http_msg *head)
{
	struct webhook *w = owner;

	if (http_is_interim(head))
		return;
	w->answer.status = head->status;
	if (!head->has_body)
		report(w, NULL);
}

static void on_body(void *owner, struct slice data)
{
	struct webhook *w = owner;
	struct err e;

	buf_put(&w->body, data);
	if (!w->body.bad)
		return;
	err_fill(&e, ERR_LIMIT, "its answer is over %zu bytes", w->body.cap);
	report(w, &e);
}

static void on_end(void *owner, UNUSED struct http_msg *trailers)
{
	report(owner, NULL);
}

static void on_room(UNUSED void *owner)
{
}

static void on_stream_error(void *owner, const struct err *e,
			    UNUSED enum http_fate fate)
{
	struct webhook *w = owner;

	w->stream = NULL;
	report(w, e);
}

static void on_session_close(void *owner)
{
	((struct webhook *)owner)->session = NULL;
}

static void on_connected(void *owner)
{
	static const struct http_session_events session_events = {
		.on_room = on_room,
		.on_close = on_session_close,
	};
	static const struct http_stream_events events = {
		on_head, on_body, on_end, on_room, on_stream_error};
	struct webhook *w = owner;

	w->session = h1_new(TAKE(w->conn), HTTP_CLIENT, &session_events, w);
	w->stream = w->session->ops->open(w->session);
	REQUIRE(w->stream != NULL);
	w->stream->events = &events;
	w->stream->owner = w;
	w->answer.sent = true;
	w->stream->ops->send_head(w->stream, &w->head);
	w->stream->ops->send_body(w->stream, w->message.body);
	w->stream->ops->send_end(w->stream, &(struct http_msg){0});
}

static void on_handshake_error(void *owner, const struct err *e)
{
	struct err why = *e;

	why.code = ERR_FAILED;
	report(owner, &why);
}

static void on_dialled(void *owner, struct dial_result *r)
{
	static const struct conn_events handshake = {
		.on_secure = on_connected,
		.on_error = on_handshake_error,
	};
	struct webhook *w = owner;
	const struct webhook_url *url = &w->message.url;

	if (r->fd < 0) {
		if (r->error.code == ERR_DENIED)
			err_prefix(
				&r->error,
				"only a key's own --webhook-url may be private");
		report(w, &r->error);
		return;
	}
	w->conn = conn_new(w->all->server->loop, TAKE_FD(r->fd));
	if (!url->tls) {
		on_connected(w);
		return;
	}
	conn_own(w->conn, &handshake, w);
	conn_start_tls(w->conn,
		       verify_connection(tls_context(w->all), &url->to.host),
		       S(""));
}

static void add_field(struct http_msg *head, struct slice name,
		      const struct buf *value)
{
	REQUIRE(!value->bad);
	http_add(head, name, arena_copy(&head->arena, buf_slice(value)));
}

static void sign(struct webhook *w, struct slice secret)
{
	AUTO(buf_fini) struct buf time = buf_new(KIB);
	AUTO(buf_fini) struct buf content = buf_new(SIGNED_MAX);
	AUTO(buf_fini) struct buf signature = buf_new(KIB);
	uint8_t mac[SHA256_DIGEST_LENGTH];

	buf_decimal(&time, loop_now_ms(w->all->server->loop) / 1000);
	buf_printf(&content, "%s.%.*s.", w->message.id,
		   SLICE_FMT(buf_slice(&time)));
	buf_put(&content, w->message.body);
	REQUIRE(!content.bad &&
		EVP_Q_mac(NULL, "HMAC", NULL, "SHA256", NULL, secret.ptr,
			  secret.len, buf_slice(&content).ptr,
			  buf_len(&content), mac, sizeof(mac), NULL) != NULL);
	buf_str(&signature, "v1,");
	text_base64(&signature, slice_of(mac, sizeof(mac)));
	http_add(&w->head, S("webhook-id"), slice_str(w->message.id));
	add_field(&w->head, S("webhook-timestamp"), &time);
	add_field(&w->head, S("webhook-signature"), &signature);
}

static void on_secret(void *owner, struct vault_answer *a)
{
	static const struct dial_ops ops = {.on_done = on_dialled};
	struct webhook *w = owner;
	struct webhooks *all = w->all;

	if (a->error != NULL) {
		struct err why;

		server_log_error("webhook_unsigned", a->error);
		err_fill(&why, ERR_UNAVAILABLE, "it could not be signed");
		report(w, &why);
		return;
	}
	sign(w, a->body);
	vault_call_free(TAKE(w->vault));
	w->dial = dial_start(w->message.trusted ? all->vouched : all->guarded,
			     &w->message.url.to, &ops, w);
}

static void make_head(struct http_msg *head, const struct webhook_message *m)
{
	AUTO(buf_fini) struct buf target = buf_new(WEBHOOK_URL_MAX);

	buf_put(&target, m->url.path);
	buf_put(&target, m->url.query);
	head->method = S("POST");
	head->authority = m->url.authority;
	head->target = arena_copy(&head->arena, buf_slice(&target));
	head->has_body = head->has_length = true;
	head->length = m->body.len;
	http_add(head, S("Content-Type"), S("application/json"));
	http_add(head, S("Accept"), S("application/json"));
	http_add(head, S("User-Agent"), S("airlock"));
}

struct webhook *
webhook_send(struct webhooks *all, const struct webhook_message *m,
	     void (*on_answer)(void *owner, const struct webhook_answer *a),
	     void *owner)
{
	const struct settings *settings = all->server->settings;
	const struct vault_access access = {
		settings->home.path, settings->master_key_file, m->tenant};
	struct webhook *w = NEW(struct webhook);

	w->all = all;
	w->message = *m;
	w->on_answer = on_answer;
	w->owner = owner;
	w->body = buf_new(ACTION_RESULT_MAX);
	make_head(&w->head, m);
	w->vault = vault_webhook_secret(all->server->loop, &access, m->key_id,
					(struct vault_handler){on_secret, w});
	return w;
}

/* A session still reports its close after the event in which we are freed. */
static void on_reap(struct deferred *d)
{
	struct webhook *w = CONTAINER_OF(d, struct webhook, reap);
	struct err done;

	err_fill(&done, ERR_FAILED, "the webhook is over");
	if (w->session != NULL)
		w->session->ops->end(w->session, &done);
	http_msg_fini(&w->head);
	buf_fini(&w->body);
	free(w);
}

void webhook_free(struct webhook *w)
{
	if (w == NULL)
		return;
	w->owner = NULL;
	vault_call_free(w->vault);
	dial_free(w->dial);
	conn_abort(w->conn);
	if (w->stream != NULL)
		w->stream->ops->close(w->stream);
	loop_defer(w->all->server->loop, &w->reap, on_reap);
}
