/*
 * No label needs escaping: tenants have plain names, and methods and paths come
 * from the route table, never from a request.
 */
#include "server/admin/metrics.h"

#include <inttypes.h>
#include <search.h>

#include "base/mem.h"
#include "server/admin/ceiling.h"
#include "server/admin/quota.h"

#define TEXT_MAX (64 * MIB)
#define STATUSES_MAX 24 /* more than the API has */
#define CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"
#define DURATION "airlock_http_request_duration_seconds"

static const struct {
	uint64_t us;
	const char *label;
} buckets[] = {
	{1000, "0.001"},  {5000, "0.005"},	{25000, "0.025"},
	{100000, "0.1"},  {500000, "0.5"},	{2500000, "2.5"},
	{30000000, "30"}, {UINT64_MAX, "+Inf"},
};

/* One tenant's calls of one route. */
struct series {
	const char *tenant;	   /* empty for callers with no key */
	const struct route *route; /* NULL for requests that match none */
	struct {
		uint16_t status;
		uint64_t count;
	} answers[STATUSES_MAX];
	size_t nanswers;
	uint64_t at_most[ARRAY_LEN(buckets)], total_us;
};

static void *tree; /* of struct series; the loop's */

static int compare(const void *left, const void *right)
{
	const struct series *a = left, *b = right;
	uintptr_t x = (uintptr_t)a->route, y = (uintptr_t)b->route;

	return x != y ? (x > y) - (x < y) : strcmp(a->tenant, b->tenant);
}

static struct series *series_of(const struct route *route, const char *tenant)
{
	struct series key = {tenant, route};
	struct series **found = tfind(&key, &tree, compare);

	if (found != NULL)
		return *found;

	struct series *s = NEW(struct series);

	*s = (struct series){xstrdup(tenant), route};
	REQUIRE(tsearch(s, &tree, compare) != NULL);
	return s;
}

void metrics_count_call(const struct route *route, const char *tenant,
			uint16_t status, uint64_t duration_us)
{
	struct series *s = series_of(route, tenant != NULL ? tenant : "");
	size_t i = 0;

	while (i < s->nanswers && s->answers[i].status != status)
		i++;
	if (i < STATUSES_MAX) {
		s->nanswers = MAX(s->nanswers, i + 1);
		s->answers[i].status = status;
		s->answers[i].count++;
	}
	for (i = 0; i < ARRAY_LEN(buckets); i++)
		s->at_most[i] += duration_us <= buckets[i].us;
	s->total_us += duration_us;
}

static void series_free(void *p)
{
	struct series *s = p;

	free((char *)s->tenant);
	free(s);
}

void metrics_stop(void)
{
	tdestroy(TAKE(tree), series_free);
}

static void put_family(struct buf *out, const char *name, const char *type,
		       const char *help)
{
	buf_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

/* Leaves the labels open. */
static void put_start(struct buf *out, const char *name, const struct series *s)
{
	buf_printf(out, "%s{tenant=\"%s\",method=\"%s\",route=\"%s\"", name,
		   s->tenant, s->route != NULL ? s->route->method : "",
		   s->route != NULL ? s->route->path : "");
}

static void put_counts(struct buf *out, const struct series *s)
{
	for (size_t i = 0; i < s->nanswers; i++) {
		put_start(out, "airlock_http_requests_total", s);
		buf_printf(out, ",status=\"%u\"} %" PRIu64 "\n",
			   s->answers[i].status, s->answers[i].count);
	}
}

static void put_durations(struct buf *out, const struct series *s)
{
	for (size_t i = 0; i < ARRAY_LEN(buckets); i++) {
		put_start(out, DURATION "_bucket", s);
		buf_printf(out, ",le=\"%s\"} %" PRIu64 "\n", buckets[i].label,
			   s->at_most[i]);
	}
	put_start(out, DURATION "_sum", s);
	buf_printf(out, "} %" PRIu64 ".%06" PRIu64 "\n", s->total_us / 1000000,
		   s->total_us % 1000000);
	put_start(out, DURATION "_count", s);
	buf_printf(out, "} %" PRIu64 "\n", s->at_most[ARRAY_LEN(buckets) - 1]);
}

static bool sees_all(const struct call *c)
{
	return c->server->open_to_all ||
	       principal_default(&c->principal, TERM_ALL_METRICS) != NULL;
}

struct walk {
	const struct call *call;
	struct buf *out;
	void (*put)(struct buf *out, const struct series *s);
};

static void visit(const void *node, VISIT order, void *arg)
{
	const struct series *s = *(const struct series *const *)node;
	const struct walk *w = arg;

	if ((order == postorder || order == leaf) &&
	    (sees_all(w->call) ||
	     strcmp(s->tenant, w->call->principal.tenant) == 0))
		w->put(w->out, s);
}

static int put_usage(struct call *c, const char *tenant, struct buf *out)
{
	struct sandbox_usage used;

	if (sandbox_usage(c->db, tenant, &used, &c->error) < 0)
		return call_failed(c);

	const int64_t amounts[] = {
		[QUOTA_SANDBOXES] = used.count,
		[QUOTA_VCPU] = used.vcpu,
		[QUOTA_MEMORY_MIB] = used.memory_mib,
		[QUOTA_DISK_MIB] = used.disk_mib,
	};

	for (size_t q = 0; q < ARRAY_LEN(amounts); q++)
		buf_printf(
			out,
			"airlock_usage{tenant=\"%s\",resource=\"%s\"} %" PRId64
			"\n",
			tenant, quota_names[q], amounts[q]);
	return 0;
}

static void put_quotas(const struct tenant_row *t, struct buf *out)
{
	for (size_t q = 0; q < QUOTAS; q++)
		if (t->quotas[q] != QUOTA_UNSET)
			buf_printf(
				out,
				"airlock_quota{tenant=\"%s\",resource=\"%s\"} %" PRId64
				"\n",
				t->name, quota_names[q], t->quotas[q]);
}

int metrics_gather(struct call *c)
{
	AUTO(buf_fini) struct buf text = buf_new(TEXT_MAX);
	struct tenant_row own, *first = &own;

	if (tenant_row_get(c->db, c->principal.tenant, &own, &c->error) < 0 ||
	    (sees_all(c) && !c->server->open_to_all &&
	     tenant_row_list(c->db, &c->arena, &first, &c->error) < 0))
		return call_failed(c);
	put_family(&text, "airlock_usage", "gauge",
		   "Sandboxes in being, and the sizes that they asked for.");
	for (const struct tenant_row *t = first; t != NULL; t = t->next)
		if (put_usage(c, t->name, &text) < 0)
			return -1;
	put_family(&text, "airlock_quota", "gauge", "The quotas that are set.");
	for (const struct tenant_row *t = first; t != NULL; t = t->next)
		put_quotas(t, &text);
	c->state = arena_str(&c->arena, buf_slice(&text));
	return 0;
}

void metrics_answer(struct call *c)
{
	AUTO(buf_fini) struct buf text = buf_new(TEXT_MAX);

	put_family(&text, "airlock_build_info", "gauge", "The version.");
	buf_str(&text,
		"airlock_build_info{version=\"" AIRLOCK_VERSION "\"} 1\n");
	buf_str(&text, c->state);
	put_family(&text, "airlock_http_requests_total", "counter",
		   "Requests that have ended, by route and status.");
	twalk_r(tree, visit, &(struct walk){c, &text, put_counts});
	put_family(&text, DURATION, "histogram",
		   "From a request's head to the end of its answer or stream.");
	twalk_r(tree, visit, &(struct walk){c, &text, put_durations});
	if (text.bad)
		call_refuse(c, API_CAPACITY, "there are too many series");
	else
		call_answer_bytes(c, 200, CONTENT_TYPE,
				  arena_copy(&c->arena, buf_slice(&text)));
}
