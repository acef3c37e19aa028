#include "server/share.h"

#include <pthread.h>

#include "base/mem.h"

#define SMALL_BYTES (16 * KIB)
#define SMALL_ROOM (32 * MIB)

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

static bool add(struct call *c, size_t bytes, size_t most)
{
	if (c->share == NULL)
		return true;
	pthread_mutex_lock(&lock);
	bool fits = c->share->bytes + bytes <= most;
	if (fits) {
		c->share->bytes += bytes;
		c->held += bytes;
	}
	pthread_mutex_unlock(&lock);
	return fits;
}

int share_hold(struct call *c, size_t bytes)
{
	/* Small calls have room of their own, so that large ones do not stop
	 * them. */
	if (!add(c, bytes,
		 SHARE_BYTES_MAX + (bytes <= SMALL_BYTES ? SMALL_ROOM : 0)))
		return call_fail(
			c, API_RATE_LIMITED,
			"too many large requests and answers are under way");
	return 0;
}

void share_hold_anyway(struct call *c, size_t bytes)
{
	add(c, bytes, SIZE_MAX);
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
