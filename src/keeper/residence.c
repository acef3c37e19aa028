#include "keeper/residence.h"

#include <signal.h>

#include "base/mem.h"
#include "runtime/cgroup_usage.h"

struct residence {
	struct parts parts;
	const struct residence_ops *ops;
	void *owner;
	struct saver *saver;
	struct sigwatch terminate;
	struct guest_usage usage; /* as last told */
};

static void on_terminate(struct sigwatch *s, UNUSED int signo)
{
	const struct residence *r =
		CONTAINER_OF(s, struct residence, terminate);

	r->ops->on_stop(r->owner, "its keeper was told to end by a signal");
}

struct residence *residence_new(const struct parts *parts, const char *cwd,
				const struct residence_ops *ops, void *owner)
{
	const struct context *ctx = parts->ctx;
	struct residence *r = NEW(struct residence);

	r->parts = *parts;
	r->parts.jobs =
		jobs_new(ctx->loop, parts->link, ctx->spec->settings.user, cwd);
	r->ops = ops;
	r->owner = owner;
	r->saver = saver_new(&r->parts, &ops->saver, owner);
	jobs_hold(r->parts.jobs, true);
	sigwatch_start(&r->terminate, ctx->loop, SIGTERM, on_terminate);
	return r;
}

void residence_free(struct residence *r)
{
	if (r == NULL)
		return;
	sigwatch_stop(&r->terminate);
	saver_free(r->saver);
	jobs_free(r->parts.jobs);
	free(r);
}

const struct parts *residence_parts(const struct residence *r)
{
	return &r->parts;
}

void residence_open(struct residence *r)
{
	if (r->parts.ctx->resumed)
		link_thaw(r->parts.link);
	jobs_hold(r->parts.jobs, false);
	link_hold(r->parts.link, false);
	control_serve(r->parts.control, r->parts.jobs);
}

int residence_interrupt(const struct residence *r, bool still, struct err *e)
{
	return saver_interrupt(r->saver, still, e);
}

bool residence_is_holding(const struct residence *r)
{
	return saver_is_holding(r->saver);
}

void residence_freeze(struct residence *r, bool frozen)
{
	saver_freeze(r->saver, frozen);
}

void residence_save(struct residence *r, const struct control_save *how)
{
	saver_save(r->saver, how);
}

/* The kernel's figures are better than the guest's, where it has any. */
static void ask_cgroups(const struct cgroups *set, struct resident_stats *stats)
{
	cgroups_usage(set, CONTROLLER_MEMORY, &stats->memory_current);
	cgroups_usage(set, CONTROLLER_PIDS, &stats->pids_current);
	cgroups_usage(set, CONTROLLER_CPU, &stats->cpu_usage_usec);
	if (set->of[CONTROLLER_MEMORY] == NULL)
		stats->memory_max = 0;
	if (set->of[CONTROLLER_CPU] == NULL)
		stats->millicpus_max = 0;
}

static void report_usage(const struct residence *r)
{
	const struct guest_usage *usage = &r->usage;
	const struct settings *s = &r->parts.ctx->spec->settings;
	struct journal_totals totals = journal_totals(r->parts.ctx->journal);
	struct resident_stats stats = {
		.millicpus_max = s->cpus_milli,
		.memory_max = s->memory_bytes > 0
				      ? s->memory_bytes
				      : r->parts.runtime->memory_bytes,
		.pids_max = s->pids,
		.memory_current = usage->memory_bytes,
		.pids_current = usage->tasks,
		.cpu_usage_usec = usage->cpu_usec,
		.tcp_active = usage->connections,
		.network_tx_bytes = totals.bytes_sent,
		.network_rx_bytes = totals.bytes_received,
		.tcp_total = totals.flows,
		.tcp_denied = totals.flows_denied,
		.bytes_forwarded = totals.bytes_sent + totals.bytes_received,
	};

	if (r->parts.runtime->cgroups != NULL)
		ask_cgroups(r->parts.runtime->cgroups, &stats);
	control_measured(r->parts.control, &stats);
}

static void on_usage(void *arg, const struct guest_usage *usage)
{
	struct residence *r = arg;

	r->usage = *usage;
	report_usage(r);
}

void residence_measure(struct residence *r)
{
	if (saver_is_holding(r->saver))
		report_usage(r);
	else
		link_measure(r->parts.link, on_usage, r);
}
