#include "keeper/residence.h"

#include <signal.h>

#include "base/mem.h"
#include "runtime/cgroup_usage.h"

struct residence {
	const struct context *ctx;
	const struct runtime *runtime;
	struct link *link;
	struct control *control;
	struct jobs *jobs;
	struct sigwatch terminate;
	void (*on_stop)(void *owner, const char *cause);
	void *owner;
};

static void on_terminate(struct sigwatch *s, UNUSED int signo)
{
	const struct residence *r =
		CONTAINER_OF(s, struct residence, terminate);

	r->on_stop(r->owner, "its keeper was told to end by a signal");
}

struct residence *
residence_new(const struct context *ctx, const struct runtime *runtime,
	      struct link *link, struct control *control, const char *cwd,
	      void (*on_stop)(void *owner, const char *cause), void *owner)
{
	struct residence *r = NEW(struct residence);

	r->ctx = ctx;
	r->runtime = runtime;
	r->link = link;
	r->control = control;
	r->on_stop = on_stop;
	r->owner = owner;
	r->jobs = jobs_new(ctx->loop, link, ctx->spec->settings.user, cwd);
	sigwatch_start(&r->terminate, ctx->loop, SIGTERM, on_terminate);
	control_serve(control, r->jobs);
	return r;
}

void residence_free(struct residence *r)
{
	if (r == NULL)
		return;
	sigwatch_stop(&r->terminate);
	jobs_free(r->jobs);
	free(r);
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

static void on_usage(void *arg, const struct guest_usage *usage)
{
	const struct residence *r = arg;
	const struct settings *s = &r->ctx->spec->settings;
	struct journal_totals totals = journal_totals(r->ctx->journal);
	struct resident_stats stats = {
		.millicpus_max = s->cpus_milli,
		.memory_max = s->memory_bytes > 0 ? s->memory_bytes
						  : r->runtime->memory_bytes,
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

	if (r->runtime->cgroups != NULL)
		ask_cgroups(r->runtime->cgroups, &stats);
	control_measured(r->control, &stats);
}

void residence_measure(struct residence *r)
{
	link_measure(r->link, on_usage, r);
}
