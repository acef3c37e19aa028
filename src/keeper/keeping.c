#include "keeper/keeping.h"

#include <stdio.h>
#include <sys/prctl.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/mem.h"
#include "keeper/keeper_state.h"
#include "runtime/choice.h"

#define FLUSH_MS 120000

void keeping_let_go(struct keeping *g)
{
	closep(&g->listener);
	kept_close(&g->kept);
}

static int refuse(const struct keeping *g, const char *option,
		  const char *theirs, struct err *e)
{
	return err_set(
		e, ERR_INVALID,
		"sandbox %s keeps its files for the %s %s; leave out --%s, take another --name, or start afresh after: airlock kept rm %s",
		g->kept.name, theirs, option, option, g->kept.name);
}

/* One VMM can boot another's disk. */
static int recall_runtime(const struct keeping *g, struct settings *s,
			  struct err *e)
{
	const char *kept = g->record.runtime;
	unsigned asked = runtime_rank(s->runtime);

	if (s->runtime == NULL || strcmp(s->runtime, "auto") == 0)
		s->runtime = kept;
	else if (asked != 0 && asked != runtime_rank(kept))
		return refuse(g, "runtime", kept, e);
	return 0;
}

/* Its name may have gone to another template, or have been removed. */
static int recall_template(const struct keeping *g, struct settings *s,
			   struct err *e)
{
	const struct kept_record *r = &g->record;
	const char *asked = s->template;
	AUTO(template_freep) struct template *t = NULL;

	s->template = r->digest[0] != '\0' ? r->digest : TEMPLATE_HOST;
	if (asked == NULL)
		return 0;

	bool exists = template_open(&s->home, NULL, asked, &t, e) == 0;
	if (exists && strcmp(t != NULL ? t->digest : "", r->digest) == 0)
		return 0;
	if (strcmp(asked, r->template) != 0)
		return refuse(g, "template", r->template, e);
	log_say("sandbox %s stays on template %s as it was at its first run",
		g->kept.name, asked);
	return 0;
}

int keeping_recall(struct keeper *k, struct err *e)
{
	struct keeping *g = k->keeping;
	struct settings *s = &k->spec->settings;

	if (g == NULL)
		return 0;
	k->time_limit_ms = 0; /* each command has its own */
	kept_settle(&g->kept);
	if (kept_read(&g->kept, &g->record, e) < 0)
		return e->code == ERR_NOT_FOUND ? 0 : -1;
	g->has_run = true;
	return recall_template(g, s, e) < 0 ? -1 : recall_runtime(g, s, e);
}

int keeping_record(struct keeper *k, struct err *e)
{
	struct keeping *g = k->keeping;
	const char *template = k->settings->template;

	if (g == NULL)
		return 0;
	if (!g->has_run) {
		struct kept_record *r = &g->record;

		snprintf(r->runtime, sizeof(r->runtime), "%s",
			 k->runtime->ops->name);
		snprintf(r->template, sizeof(r->template), "%s",
			 template != NULL ? template : TEMPLATE_HOST);
		snprintf(r->digest, sizeof(r->digest), "%s", k->ctx.digest);
		if (kept_write(&g->kept, r, e) < 0)
			return -1;
	}
	return kept_note_run(&g->kept, k->folder.id, e);
}

static void on_flushed(void *arg, const char *trouble)
{
	struct keeping *g = arg;

	if (trouble[0] != '\0')
		journal_fault(g->keeper->ctx.journal,
			      "its latest writes may be lost: %s", trouble);
	timer_stop(&g->flush);
	keeper_end(g->keeper, g->status, g->cause);
}

static void on_flush_overdue(struct timer *t)
{
	on_flushed(CONTAINER_OF(t, struct keeping, flush),
		   "it did not flush its disk in time");
}

void keeping_serve(struct keeper *k, const char *cwd,
		   void (*on_over)(void *owner, int status, const char *cause))
{
	struct keeping *g = k->keeping;
	const struct members_site site = {
		&k->ctx, k->link, k->runtime->ops->name, cwd, on_over, k};

	prctl(PR_SET_PDEATHSIG, 0L);
	g->keeper = k;
	g->must_flush = k->runtime->ops->saves_memory;
	timer_init(&g->flush, k->ctx.loop, on_flush_overdue);
	g->members = members_new(&site, TAKE_FD(g->listener));
}

void keeping_give_up(struct keeper *k)
{
	if (k->keeping != NULL)
		k->keeping->must_flush = false;
}

bool keeping_delays_end(struct keeper *k, int status, const char *cause)
{
	struct keeping *g = k->keeping;

	if (g == NULL || g->members == NULL)
		return false;
	members_close(g->members);
	timer_stop(&g->flush);
	if (!TAKE_LEAVING(g->must_flush, false))
		return false;
	g->status = status;
	g->cause = cause != NULL ? xstrdup(cause) : NULL;
	link_hold(k->link, true);
	link_quiesce(k->link, on_flushed, g);
	timer_start(&g->flush, FLUSH_MS);
	return true;
}

void keeping_finish(struct keeper *k)
{
	struct keeping *g = k->keeping;
	struct err e;

	if (g == NULL)
		return;
	/* A first run that never began must not tie the name to anything. */
	if (g->kept.is_new && !g->has_run && g->members == NULL &&
	    kept_remove(&g->kept, &e) < 0)
		log_say("%s", e.text);
	keeping_let_go(g);
	members_free(TAKE(g->members), k->status, k->report.cause.text,
		     k->denials);
	free(TAKE(g->cause));
}
