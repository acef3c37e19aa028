/*
 * One sandbox's gateway: the parts that everything in it shares, and the list
 * of what is under way. The guest and the upstreams are both hostile.
 */
#pragma once

#include "base/loop.h"
#include "gateway/budget.h"
#include "policy/policy.h"

#define GATEWAY_CONNECTIONS_MAX 1024 /* from the guest, at once */

struct gateway {
	struct loop *loop;
	struct channel *keeper;
	struct policy *policy; /* NULL until the keeper has sent one */
	bool scrubs;
	struct budget budget;

	struct actions *actions;
	struct credentials *credentials;
	struct dialler *dialler;
	struct journal *journal;
	struct lease *lease;
	struct leaves *leaves;
	struct names *names;
	struct pool *pool;
	struct tls *tls;

	TAILQ_HEAD(activities, activity) activities;
	size_t nconnections;
};

/* A connection from the guest, or a request on one. Embedded in either. */
struct activity {
	TAILQ_ENTRY(activity) link;
	struct gateway *gateway;
	const struct activity_ops *ops;
};

/* Each may end this activity, and any other. */
struct activity_ops {
	bool is_connection;
	/* Optional: the policy, a secret or a certificate has changed. */
	void (*review)(struct activity *a);
	/* Optional: whether the guest has left bytes that we have to act on. */
	bool (*has_work)(const struct activity *a);
	/* Must end the activity. */
	void (*stop)(struct activity *a);
};

/* Takes the channel, which it only writes to. */
MUST_CHECK struct gateway *gateway_new(struct loop *loop,
				       struct channel *keeper);
/* Stops whatever is still under way. */
void gateway_free(struct gateway *g);

/* Takes p. When this returns, nothing goes on that p forbids. */
void gateway_set_policy(struct gateway *g, struct policy *p);

/* Lets every activity judge itself afresh, or stop waiting. */
void gateway_review(struct gateway *g);

/* Stops the activities that have no work, or all. True if none is left. */
bool gateway_wind_down(struct gateway *g, bool all);

void activity_begin(struct activity *a, struct gateway *g,
		    const struct activity_ops *ops);
void activity_end(struct activity *a);
