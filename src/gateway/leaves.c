#include "gateway/leaves.h"

#include <openssl/err.h>
#include <openssl/x509.h>

#include "base/mem.h"
#include "gateway/lease.h"
#include "gateway/tls.h"

/* One for each connection, so none that is awaited is ever pushed out. */
#define LEAVES_MAX GATEWAY_CONNECTIONS_MAX
#define RENEW_AFTER_MS ((uint64_t)30 * 24 * 3600 * 1000)

struct leaf {
	TAILQ_ENTRY(leaf) link;
	struct host host;
	enum leaf_state state;
	uint32_t id;
	uint64_t asked_ms;
	X509 *certificate;
};

struct leaves {
	struct gateway *gateway;
	TAILQ_HEAD(leaf_list, leaf) all; /* the last used comes first */
	size_t count;
	uint32_t last_id;
};

static void leaf_free(struct leaves *ls, struct leaf *l)
{
	TAILQ_REMOVE(&ls->all, l, link);
	ls->count--;
	X509_free(l->certificate);
	free(l);
}

static void drop(struct leaves *ls, bool ready_ones_too)
{
	for (struct leaf *l = TAILQ_FIRST(&ls->all), *next; l != NULL;
	     l = next) {
		next = TAILQ_NEXT(l, link);
		if (ready_ones_too || l->state != LEAF_READY)
			leaf_free(ls, l);
	}
}

struct leaves *leaves_new(struct gateway *g)
{
	struct leaves *ls = NEW(struct leaves);

	ls->gateway = g;
	TAILQ_INIT(&ls->all);
	return ls;
}

void leaves_free(struct leaves *ls)
{
	drop(ls, true);
	free(ls);
}

void leaves_forget_requests(struct leaves *ls)
{
	drop(ls, false);
}

static void request(struct leaves *ls, const struct host *host)
{
	struct gateway *g = ls->gateway;
	struct leaf *l = NEW(struct leaf);

	if (ls->count == LEAVES_MAX)
		leaf_free(ls, TAILQ_LAST(&ls->all, leaf_list));
	l->host = *host;
	l->id = ++ls->last_id;
	l->asked_ms = loop_now_ms(g->loop);
	TAILQ_INSERT_HEAD(&ls->all, l, link);
	ls->count++;
	lease_ask_certificate(g->lease, l->id, host, tls_public_key(g->tls));
}

enum leaf_state leaves_get(struct leaves *ls, const struct host *host,
			   X509 **out)
{
	const struct gateway *g = ls->gateway;
	struct leaf *l = TAILQ_FIRST(&ls->all);

	while (l != NULL && !host_eq(&l->host, host))
		l = TAILQ_NEXT(l, link);
	if (l != NULL && loop_now_ms(g->loop) > l->asked_ms + RENEW_AFTER_MS)
		leaf_free(ls, TAKE(l));
	if (l == NULL) {
		if (lease_is_ready(g->lease))
			request(ls, host);
		return LEAF_PENDING;
	}
	TAILQ_REMOVE(&ls->all, l, link);
	TAILQ_INSERT_HEAD(&ls->all, l, link);
	*out = l->certificate;
	return l->state;
}

void leaves_deliver(struct leaves *ls, uint32_t id, struct slice der)
{
	struct leaf *l = TAILQ_FIRST(&ls->all);

	while (l != NULL && l->id != id)
		l = TAILQ_NEXT(l, link);
	if (l == NULL || l->state != LEAF_PENDING)
		return;
	if (der.len > 0)
		l->certificate = d2i_X509(NULL, &der.ptr, (long)der.len);
	l->state = l->certificate != NULL ? LEAF_READY : LEAF_REFUSED;
	ERR_clear_error();
}
