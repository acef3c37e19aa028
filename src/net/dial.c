#include "net/dial.h"

#include <stdio.h>

#include "base/fd.h"
#include "base/mem.h"
#include "net/address.h"
#include "net/guard.h"
#include "net/race.h"
#include "net/resolver.h"
#include "net/tunnel.h"

/* Behind a proxy, our own resolver may well never answer. */
#define PROXIED_LOOKUP_MS 1000
#define PROXY_WANTS_LOGIN 407
#define PROXY_REJECTS_LOGIN 401 /* as tinyproxy has it */

struct dialler {
	struct loop *loop;
	const struct net_config *config;
	struct resolver *resolver;
};

struct dial {
	struct dialler *dialler;
	const struct dial_ops *ops;
	void *owner;
	uint16_t port; /* that was asked for */
	struct net_route route;
	struct timer deadline, patience;
	struct lookup target, proxy;
	struct race race;
	struct tunnel tunnel;
	struct dial_result result;
};

struct dialler *dialler_new(struct loop *loop, const struct net_config *config)
{
	struct dialler *d = NEW(struct dialler);

	d->loop = loop;
	d->config = config;
	d->resolver = resolver_new(loop, &config->resolver);
	return d;
}

void dialler_free(struct dialler *d)
{
	if (d != NULL)
		resolver_free(d->resolver);
	free(d);
}

static void stop(struct dial *d)
{
	timer_stop(&d->deadline);
	timer_stop(&d->patience);
	lookup_cancel(&d->target);
	lookup_cancel(&d->proxy);
	race_cancel(&d->race);
	tunnel_cancel(&d->tunnel);
}

void dial_free(struct dial *d)
{
	if (d != NULL)
		stop(d);
	free(d);
}

static void report(struct dial *d, int fd)
{
	struct dial_result result = d->result; /* the handler may free d */

	stop(d);
	result.fd = fd;
	d->ops->on_done(d->owner, &result);
	closep(&result.fd);
}

static void fail(struct dial *d, const struct err *why, bool by_proxy)
{
	char proxy[ENDPOINT_TEXT_SIZE];

	d->result.error = *why;
	if (by_proxy)
		err_prefix(
			&d->result.error, "upstream proxy %s",
			endpoint_format(&d->dialler->config->proxy.at, proxy));
	report(d, -1);
}

static int refuse(struct dial *d, const struct addr *a, const char *rule,
		  const char *what)
{
	struct dial_result *r = &d->result;

	addr_format(a, r->address);
	r->rule = rule;
	return err_set(&r->error, ERR_DENIED, "%s %s",
		       d->route.target.host.is_addr ? "it is"
						    : "the name leads to",
		       what);
}

static int check_with_owner(struct dial *d)
{
	if (d->ops->denies == NULL)
		return 0;
	for (size_t i = 0; i < d->target.naddrs; i++) {
		const struct addr *a = &d->target.addrs[i];
		const char *rule = d->ops->denies(d->owner, a, d->port);
		struct addr inner;

		if (rule == NULL && addr_inner_v4(a, &inner))
			rule = d->ops->denies(d->owner, &inner, d->port);
		if (rule != NULL)
			return refuse(d, a, rule,
				      "an address that the policy denies");
	}
	return 0;
}

static int check_guardrails(struct dial *d)
{
	struct guard guard = {.grants = &d->dialler->config->grants};
	AUTO(freep) struct addr *own = NULL;
	char text[ENDPOINT_TEXT_SIZE];

	if (address_list_own(&own, &guard.nown, &d->result.error) < 0)
		return -1;
	guard.own = own;
	for (size_t i = 0; i < d->target.naddrs; i++) {
		const struct addr *a = &d->target.addrs[i];
		const char *what = guard_refuses(&guard, &d->route.target, a);

		if (what == NULL)
			continue;
		snprintf(d->result.remedy, sizeof(d->result.remedy),
			 "--allow-private %s",
			 endpoint_format(&d->route.target, text));
		return refuse(d, a, "guardrail", what);
	}
	return 0;
}

/* The owner's rules may have changed while we were connecting. */
static void hand_over(struct dial *d, int fd)
{
	if (!d->route.vouched && check_with_owner(d) < 0)
		closep(&fd);
	report(d, fd);
}

static void on_tunnel(struct tunnel *t, int fd)
{
	struct dial *d = CONTAINER_OF(t, struct dial, tunnel);

	if (fd >= 0) {
		hand_over(d, fd);
		return;
	}
	if (t->status == PROXY_WANTS_LOGIN || t->status == PROXY_REJECTS_LOGIN)
		snprintf(d->result.remedy, sizeof(d->result.remedy),
			 "check the user and password in upstream_proxy");
	fail(d, &t->error, true);
}

static void on_connected(struct race *r, int fd)
{
	struct dial *d = CONTAINER_OF(r, struct dial, race);

	addr_format(&r->winner, d->result.address);
	d->result.checked = !d->route.vouched && !d->route.proxied;
	d->result.peer = r->winner;
	if (fd < 0)
		fail(d, &r->error, d->route.proxied);
	else if (d->route.proxied)
		tunnel_start(&d->tunnel, d->dialler->loop, fd,
			     &d->dialler->config->proxy, &d->route.target,
			     on_tunnel);
	else
		hand_over(d, fd);
}

static void connect_to(struct dial *d, const struct lookup *l, uint16_t port)
{
	if (l->naddrs == 0)
		fail(d, &l->error, l == &d->proxy);
	else
		race_start(&d->race, d->dialler->loop, l->addrs, l->naddrs,
			   port, on_connected);
}

static void on_proxy_found(struct lookup *l)
{
	struct dial *d = CONTAINER_OF(l, struct dial, proxy);

	connect_to(d, l, d->dialler->config->proxy.at.port);
}

static void go_through_proxy(struct dial *d)
{
	timer_stop(&d->patience);
	lookup_cancel(&d->target);
	lookup_start(&d->proxy, d->dialler->resolver,
		     &d->dialler->config->proxy.at.host, on_proxy_found);
}

static void on_target_found(struct lookup *l)
{
	struct dial *d = CONTAINER_OF(l, struct dial, target);
	bool too_many = l->naddrs == 0 && l->error.code == ERR_LIMIT;

	if (!d->route.vouched &&
	    (check_with_owner(d) < 0 || check_guardrails(d) < 0))
		report(d, -1);
	else if (d->route.proxied && !too_many)
		go_through_proxy(d);
	else
		connect_to(d, l, d->route.target.port);
}

static void on_patience_over(struct timer *t)
{
	go_through_proxy(CONTAINER_OF(t, struct dial, patience));
}

static void on_deadline(struct timer *t)
{
	struct dial *d = CONTAINER_OF(t, struct dial, deadline);
	struct err why;

	err_fill(&why, ERR_TIMEOUT, "no connection after %d seconds",
		 DIAL_MS / 1000);
	fail(d, &why, d->route.proxied);
}

struct dial *dial_start(struct dialler *dialler, const struct endpoint *to,
			const struct dial_ops *ops, void *owner)
{
	struct dial *d = NEW(struct dial);

	d->dialler = dialler;
	d->ops = ops;
	d->owner = owner;
	d->port = to->port;
	d->route = net_route(dialler->config, to);
	timer_init(&d->deadline, dialler->loop, on_deadline);
	timer_init(&d->patience, dialler->loop, on_patience_over);
	timer_start(&d->deadline, DIAL_MS);
	if (d->route.proxied && d->route.vouched) {
		go_through_proxy(d);
		return d;
	}
	if (d->route.proxied && !to->host.is_addr)
		timer_start(&d->patience, PROXIED_LOOKUP_MS);
	lookup_start(&d->target, dialler->resolver, &d->route.target.host,
		     on_target_found);
	return d;
}
