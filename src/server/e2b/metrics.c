/*
 * E2B's metrics of a sandbox. We keep no history, so there is one sample, taken
 * when it is asked for. Much of it is the guest's word.
 */
#include "server/data/keeper.h"
#include "server/data/service.h"
#include "server/e2b/view.h"
#include "server/sandboxes.h"

#define SPAN_MS 200 /* over which the use of the processor is measured */
/* Of E2B's samples: a range that ends so lately has ours. */
#define PERIOD_S 5

/* What the guest's service reports, in order. */
enum usage {
	DISK_USED,
	DISK_TOTAL,
	MEMORY_CACHED,
	USAGES,
};

struct sample {
	struct call *call;
	int64_t start_s, end_s;

	struct resident_call *pending;
	struct timer span;
	struct service *service;

	struct resident_stats stats[2];
	int64_t taken_at[2];
	size_t nstats;
	uint64_t usage[USAGES];
	size_t nusage;
};

static json_t *json_amount(uint64_t n)
{
	return json_integer((json_int_t)MIN(n, INT64_MAX));
}

static double cpu_percent(const struct sample *s, int64_t cpus)
{
	double used_us = (double)s->stats[1].cpu_usage_usec -
			 (double)s->stats[0].cpu_usage_usec;
	double span_us =
		1000.0 * (double)MAX(s->taken_at[1] - s->taken_at[0], SPAN_MS);
	double percent = 100 * used_us / span_us / (double)cpus;

	return percent < 0 ? 0 : MIN(percent, 100);
}

static json_t *describe(const struct sample *s)
{
	const struct sandbox_row *row = s->call->sandbox;
	struct e2b_size size = e2b_size(s->call, row);
	/* Without a kernel of its own, it sees the machine's cache. */
	uint64_t cached = row->saves_memory ? s->usage[MEMORY_CACHED] : 0;

	return json_pack("{so sI sI sf so so so so so}", "timestamp",
			 json_time(s->taken_at[1]), "timestampUnix",
			 (json_int_t)(s->taken_at[1] / 1000), "cpuCount",
			 (json_int_t)size.cpus, "cpuUsedPct",
			 cpu_percent(s, size.cpus), "memUsed",
			 json_amount(s->stats[1].memory_current), "memTotal",
			 json_amount((uint64_t)size.memory_mib * MIB),
			 "memCache", json_amount(cached), "diskUsed",
			 json_amount(s->usage[DISK_USED]), "diskTotal",
			 json_amount(s->usage[DISK_TOTAL]));
}

static void stop(void *owner)
{
	struct sample *s = owner;

	resident_call_free(TAKE(s->pending));
	timer_stop(&s->span);
	service_free(TAKE(s->service));
}

static int on_record(void *owner, struct record *r)
{
	struct sample *s = owner;

	if (r->type != RECORD_SIZE || s->nusage == USAGES)
		return -1;
	s->usage[s->nusage++] = rd_be64(&r->body);
	return 0;
}

static void on_usage(void *owner, const struct service_failure *f)
{
	struct sample *s = owner;

	if (f != NULL)
		service_refuse(s->call, f);
	else
		json_array_append_new(s->call->answer, describe(s));
	stop(s);
	call_finish(s->call);
}

static void on_stats(void *owner, const struct err *e)
{
	static const struct service_ops ops = {on_record, on_usage};
	static const char *const argv[] = {SERVICE_ENVD "usage", NULL};
	struct sample *s = owner;
	struct call *c = s->call;

	resident_call_free(TAKE(s->pending));
	s->taken_at[s->nstats++] = now_ms();
	if (e != NULL)
		question_finish(c, e);
	else if (s->nstats < ARRAY_LEN(s->stats))
		timer_start(&s->span, SPAN_MS);
	else
		s->service = service_start(c->server, c->sandbox->id, NULL,
					   argv, &ops, s);
}

static void take_stats(struct timer *t)
{
	struct sample *s = CONTAINER_OF(t, struct sample, span);
	struct resident keeper =
		sandboxes_keeper(s->call->server, s->call->sandbox->id);

	s->pending = resident_stats(&keeper, &s->stats[s->nstats], on_stats, s);
}

static int read_range(struct call *c)
{
	struct sample *s = c->state = arena_alloc(&c->arena, 1, sizeof(*s));

	*s = (struct sample){c, .end_s = INT64_MAX};
	if (e2b_read_number(c, "start", &s->start_s) < 0 ||
	    e2b_read_number(c, "end", &s->end_s) < 0)
		return -1;
	return call_answer(c, 200, json_array());
}

/* Looking does not wake it. */
static void measure(struct call *c)
{
	static const struct call_events events = {stop};
	struct sample *s = c->state;
	int64_t now_s = now_ms() / 1000;

	if (c->sandbox->state != SANDBOX_RUNNING ||
	    e2b_state(c->sandbox) != E2B_RUNNING || s->start_s > now_s + 1 ||
	    s->end_s < now_s - PERIOD_S)
		return;
	call_hold(c, &events, s);
	timer_init(&s->span, c->server->loop, take_stats);
	take_stats(&s->span);
}

const struct route e2b_metric_routes[] = {
	{"GET", "/sandboxes/{id}/metrics", ACCESS_E2B_KEY, .of_sandbox = true,
	 .work = read_range, .then = measure},
	{0},
};
