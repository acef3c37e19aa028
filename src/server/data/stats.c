#include "server/data/stats.h"

#include <inttypes.h>

#include "http/sse.h"
#include "server/data/keeper.h"
#include "server/sandboxes.h"

#define PERIOD_MS 1000
#define CPU_PERIOD_US 100000
#define EVENT_MAX (4 * KIB)

struct meter {
	struct call *call;
	bool streams, begun;
	bool full; /* a reader that lags gets fewer events, never a backlog */
	struct resident_stats stats;
	struct resident_call *pending;
	struct timer next;
};

/* As the file cpu.max has it. */
static json_t *cpu_max_json(uint64_t millicpus)
{
	if (millicpus == 0)
		return json_sprintf("max %d", CPU_PERIOD_US);
	return json_sprintf("%" PRIu64 " %d", millicpus * CPU_PERIOD_US / 1000,
			    CPU_PERIOD_US);
}

static json_t *stats_json(const char *sandbox_id,
			  const struct resident_stats *s)
{
	const struct {
		const char *name;
		uint64_t value;
	} numbers[] = {
		{"memory_max", s->memory_max},
		{"memory_current", s->memory_current},
		{"pids_max", s->pids_max},
		{"pids_current", s->pids_current},
		{"cpu_usage_usec", s->cpu_usage_usec},
		{"network_tx_bytes", s->network_tx_bytes},
		{"network_rx_bytes", s->network_rx_bytes},
		{"tcp_active_connections", s->tcp_active},
		{"tcp_total_connections", s->tcp_total},
		{"tcp_denied_connections", s->tcp_denied},
		{"udp_active_mappings", 0}, /* no UDP leaves a sandbox */
		{"bytes_forwarded", s->bytes_forwarded},
	};
	/* A keeper that answers starts its gateway whenever one is needed. */
	json_t *out = json_pack("{ss so sb}", "sandbox_id", sandbox_id,
				"cpu_max", cpu_max_json(s->millicpus_max),
				"net_gateway_reachable", true);

	for (size_t i = 0; i < ARRAY_LEN(numbers); i++)
		json_object_set_new(out, numbers[i].name,
				    json_integer((json_int_t)MIN(
					    numbers[i].value, INT64_MAX)));
	return out;
}

static void send_event(struct meter *m, const json_t *stats)
{
	AUTO(buf_fini) struct buf data = buf_new(EVENT_MAX);
	AUTO(buf_fini) struct buf event = buf_new(2 * EVENT_MAX);

	if (!TAKE_LEAVING(m->begun, true)) {
		sse_head(&m->call->reply);
		call_begin(m->call, 200, NULL);
	}
	json_put(&data, stats);
	sse_put(&event,
		&(struct sse_event){"metrics", .data = buf_slice(&data)});
	m->full = m->full || !call_write(m->call, buf_slice(&event));
}

static void on_stats(void *owner, const struct err *e)
{
	struct meter *m = owner;
	struct call *c = m->call;
	AUTO(json_freep) json_t *stats = stats_json(c->sandbox->id, &m->stats);

	resident_call_free(TAKE(m->pending));
	if (e == NULL && m->streams) {
		send_event(m, stats);
		timer_start(&m->next, PERIOD_MS);
		return;
	}
	call_answer(c, 200, TAKE(stats));
	question_finish(c, m->begun ? NULL : e);
}

static void on_due(struct timer *t)
{
	struct meter *m = CONTAINER_OF(t, struct meter, next);
	struct resident keeper =
		sandboxes_keeper(m->call->server, m->call->sandbox->id);

	m->pending = resident_stats(&keeper, &m->stats, on_stats, m);
}

static void on_gone(void *owner)
{
	struct meter *m = owner;

	resident_call_free(TAKE(m->pending));
	timer_stop(&m->next);
}

static void on_drain(void *owner)
{
	((struct meter *)owner)->full = false;
}

static void start(struct call *c, bool streams)
{
	static const struct call_events once = {on_gone};
	static const struct call_events stream = {on_gone, on_drain,
						  .resumable = true};
	struct meter *m = arena_alloc(&c->arena, 1, sizeof(*m));

	*m = (struct meter){c, streams};
	call_hold(c, streams ? &stream : &once, m);
	timer_init(&m->next, c->server->loop, on_due);
	on_due(&m->next);
}

static void start_once(struct call *c)
{
	start(c, false);
}

static void start_stream(struct call *c)
{
	start(c, true);
}

void stats_once(struct call *c)
{
	sandboxes_when_running(c, start_once);
}

void stats_stream(struct call *c)
{
	sandboxes_when_running(c, start_stream);
}
