#include "server/tasks/webhook.h"

#include <openssl/ssl.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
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
	void (*on_answer)(void *owner, const struct single_answer *a);
	void *owner;
	struct vault_call *vault;
	struct http_msg head;
	struct dial *dial;
	struct single *single;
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

static SSL_CTX *tls_context(struct webhooks *all)
{
	if (all->tls != NULL)
		return all->tls;
	all->tls = single_tls_new(all->server->upstream_roots);
	SSL_CTX_set_default_verify_paths(all->tls);
	return all->tls;
}

static void fail(struct webhook *w, const struct err *e)
{
	w->on_answer(w->owner, &(struct single_answer){e, .body = S("")});
}

static void on_dialled(void *owner, struct dial_result *r)
{
	struct webhook *w = owner;
	const struct url *url = &w->message.url;

	if (r->fd < 0) {
		if (r->error.code == ERR_DENIED)
			err_prefix(
				&r->error,
				"only a key's own --webhook-url may be private");
		fail(w, &r->error);
		return;
	}

	struct single_request request = {&w->head, w->message.body,
					 .answer_max = ACTION_RESULT_MAX};
	if (url->tls)
		request.ssl =
			verify_connection(tls_context(w->all), &url->to.host);
	w->single = single_start(w->all->server->loop, TAKE_FD(r->fd), &request,
				 w->on_answer, w->owner);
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
		fail(w, &why);
		return;
	}
	sign(w, a->body);
	vault_call_free(TAKE(w->vault));
	w->dial = dial_start(w->message.trusted ? all->vouched : all->guarded,
			     &w->message.url.to, &ops, w);
}

static void make_head(struct http_msg *head, const struct webhook_message *m)
{
	AUTO(buf_fini) struct buf target = buf_new(URL_MAX);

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
	     void (*on_answer)(void *owner, const struct single_answer *a),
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
	make_head(&w->head, m);
	w->vault = vault_webhook_secret(all->server->loop, &access, m->key_id,
					(struct vault_handler){on_secret, w});
	return w;
}

void webhook_free(struct webhook *w)
{
	if (w == NULL)
		return;
	vault_call_free(w->vault);
	dial_free(w->dial);
	single_free(w->single);
	http_msg_fini(&w->head);
	free(w);
}
