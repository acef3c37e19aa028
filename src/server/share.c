#include "server/share.h"

#include <pthread.h>

#include "base/mem.h"

struct share {
	char *tenant;
	size_t calls, bytes;
	LIST_ENTRY(share) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, share) shares; /* of those that have a call */

static struct share *share_of(const char *tenant)
{
	struct share *s;

	LIST_FOREACH(s, &shares, link)
		if (strcmp(s->tenant, tenant) == 0)
			return s;
	s = NEW(struct share);
	s->tenant = xstrdup(tenant);
	LIST_INSERT_HEAD(&shares, s, link);
	return s;
}

int share_join(struct call *c)
{
	const char *tenant =
		c->sandbox != NULL ? c->sandbox->tenant : c->principal.tenant;

	if (c->share != NULL || tenant == NULL)
		return 0;
	pthread_mutex_lock(&lock);
	c->share = share_of(tenant);
	bool fits = ++c->share->calls <= c->server->tenant_calls_max;
	pthread_mutex_unlock(&lock);
	return fits ? 0
		    : call_fail(
			      c, API_RATE_LIMITED,
			      "a tenant may have %zu requests and streams open at once",
			      c->server->tenant_calls_max);
}

int share_hold(struct call *c, size_t bytes)
{
	if (c->share == NULL)
		return 0;
	pthread_mutex_lock(&lock);
	size_t total = c->share->bytes - c->held + bytes;
	if (total <= SHARE_BYTES_MAX) {
		c->share->bytes = total;
		c->held = bytes;
	}
	pthread_mutex_unlock(&lock);
	return total <= SHARE_BYTES_MAX
		       ? 0
		       : call_fail(
				 c, API_RATE_LIMITED,
				 "too many large requests and answers are under way");
}

void share_leave(struct call *c)
{
	struct share *s = TAKE(c->share);

	if (s == NULL)
		return;
	pthread_mutex_lock(&lock);
	s->bytes -= c->held;
	if (--s->calls == 0) {
		LIST_REMOVE(s, link);
		free(s->tenant);
		free(s);
	}
	pthread_mutex_unlock(&lock);
}
