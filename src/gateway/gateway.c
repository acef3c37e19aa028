#include "gateway/gateway.h"

#include "base/mem.h"
#include "gateway/action.h"
#include "gateway/credentials.h"
#include "gateway/dial.h"
#include "gateway/journal.h"
#include "gateway/lease.h"
#include "gateway/leaves.h"
#include "gateway/names.h"
#include "gateway/pool.h"
#include "gateway/tls.h"
#include "wire/channel.h"

void activity_begin(struct activity *a, struct gateway *g,
		    const struct activity_ops *ops)
{
	a->gateway = g;
	a->ops = ops;
	TAILQ_INSERT_HEAD(&g->activities, a, link);
	g->nconnections += ops->is_connection;
}

void activity_end(struct activity *a)
{
	TAILQ_REMOVE(&a->gateway->activities, a, link);
	a->gateway->nconnections -= a->ops->is_connection;
}

/*
 * A visit may end any activity, so a marker keeps our place in the list. Those
 * that begin meanwhile go in behind it.
 */
static void visit_all(struct gateway *g, void (*visit)(struct activity *a))
{
	struct activity marker = {0}, *a;

	TAILQ_INSERT_HEAD(&g->activities, &marker, link);
	while ((a = TAILQ_NEXT(&marker, link)) != NULL) {
		TAILQ_REMOVE(&g->activities, &marker, link);
		TAILQ_INSERT_AFTER(&g->activities, a, &marker, link);
		visit(a);
	}
	TAILQ_REMOVE(&g->activities, &marker, link);
}

static void review(struct activity *a)
{
	if (a->ops->review != NULL)
		a->ops->review(a);
}

static void stop(struct activity *a)
{
	a->ops->stop(a);
}

static void stop_if_idle(struct activity *a)
{
	if (a->ops->has_work == NULL || !a->ops->has_work(a))
		stop(a);
}

void gateway_review(struct gateway *g)
{
	visit_all(g, review);
	pool_revoke(g->pool);
}

bool gateway_wind_down(struct gateway *g, bool all)
{
	visit_all(g, all ? stop : stop_if_idle);
	return TAILQ_EMPTY(&g->activities);
}

void gateway_set_policy(struct gateway *g, struct policy *p)
{
	policy_free(g->policy);
	g->policy = p;
	lease_drop(g->lease);
	credentials_note_hosts(g->credentials, p);
	pool_review(g->pool);
	gateway_review(g);
}

struct gateway *gateway_new(struct loop *loop, struct channel *keeper)
{
	struct gateway *g = NEW(struct gateway);

	g->loop = loop;
	g->keeper = keeper;
	TAILQ_INIT(&g->activities);
	g->actions = actions_new();
	g->credentials = credentials_new();
	g->journal = journal_new(loop, keeper);
	g->dialler = dialler_new(keeper, g->journal);
	g->lease = lease_new(g);
	g->leaves = leaves_new(g);
	g->names = names_new();
	g->pool = pool_new(g);
	g->tls = tls_new();
	return g;
}

void gateway_free(struct gateway *g)
{
	gateway_wind_down(g, true);
	actions_free(g->actions);
	pool_free(g->pool);
	tls_free(g->tls);
	names_free(g->names);
	lease_free(g->lease);
	leaves_free(g->leaves);
	journal_free(g->journal);
	dialler_free(g->dialler);
	credentials_free(g->credentials);
	policy_free(g->policy);
	channel_free(g->keeper);
	free(g);
}
