#include "server/lasting/vigil.h"

#include "base/mem.h"
#include "server/values.h"
#include "store/sandboxes.h"

#define BUSY_US_PER_MS 50 /* a twentieth of one processor */

static void finish(struct vigil *v, struct resident_call **call)
{
	resident_call_free(TAKE(*call));
	if (v->commands == NULL && v->counters == NULL)
		v->on_done(v);
}

static void on_process(void *owner, const struct resident_process *p)
{
	struct vigil *v = owner;

	v->busy_at = MAX(v->busy_at, p->phase == PROCESS_RUNNING
					     ? now_ms()
					     : (int64_t)p->ended_ms);
}

static void on_listed(void *owner, UNUSED const struct err *e)
{
	struct vigil *v = owner;

	finish(v, &v->commands);
}

static bool has_worked(const struct vigil *v, int64_t now)
{
	uint64_t allowed_us =
		(uint64_t)MAX(now - v->last_at, 1) * BUSY_US_PER_MS;

	return v->stats.tcp_active > 0 ||
	       v->stats.tcp_total != v->last.tcp_total ||
	       v->stats.cpu_usage_usec > v->last.cpu_usage_usec + allowed_us;
}

/* With nothing to compare with, it has the benefit of the doubt. */
static void on_counted(void *owner, const struct err *e)
{
	struct vigil *v = owner;
	int64_t now = now_ms();

	if (e == NULL) {
		if (v->last_at == 0 || has_worked(v, now))
			v->busy_at = now;
		v->last = v->stats;
		v->last_at = now;
	}
	finish(v, &v->counters);
}

void vigil_start(struct vigil *v, const struct resident *keeper, unsigned heeds,
		 void (*on_done)(struct vigil *v))
{
	if (v->commands != NULL || v->counters != NULL)
		return;
	v->on_done = on_done;
	if (heeds & ACTIVITY_COMMAND)
		v->commands = resident_list(
			keeper, &(struct resident_query){.brief = true},
			on_process, on_listed, v);
	if (heeds & ACTIVITY_GUEST)
		v->counters = resident_stats(keeper, &v->stats, on_counted, v);
}

void vigil_cancel(struct vigil *v)
{
	resident_call_free(v->commands);
	resident_call_free(v->counters);
	*v = (struct vigil){0};
}
