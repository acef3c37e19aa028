#include "mcp/box.h"

#include <errno.h>
#include <stdio.h>

#include "base/log.h"

static int launch(struct box *b, struct err *e);

static void finish(struct box *b, const struct err *e)
{
	if (b->on_done != NULL)
		TAKE(b->on_done)(b->owner, e);
}

static void on_running(void *owner, const struct resident_status *s)
{
	struct box *b = owner;
	struct err e;

	if (!TAKE_LEAVING(b->has_run, true)) {
		log_say("sandbox %s runs in %s; see `airlock audit %s`",
			b->spec->id, s->runtime, b->spec->id);
		for (struct slice rest = slice_str(s->caveats); rest.len > 0;) {
			struct slice line = slice_cut(&rest, '\n');

			log_say("warning: %.*s", SLICE_FMT(line));
		}
		/* The template's name may come to mean another. */
		if (s->digest[0] != '\0' &&
		    spec_set(b->spec, "template", s->digest, &e) < 0)
			log_say("warning: %s", e.text);
	}
	if (!b->restarts)
		finish(b, NULL);
}

static void on_end(void *owner, const struct resident_status *s)
{
	struct box *b = owner;

	b->cause = s->cause;
	if (s->cause.sys == EOWNERDEAD)
		resident_sweep(b->keeper.home, b->keeper.id);
	resident_watch_free(TAKE(b->watch));
	if (!TAKE_LEAVING(b->restarts, false) || launch(b, &b->cause) < 0)
		finish(b, &b->cause);
}

static int launch(struct box *b, struct err *e)
{
	static const struct resident_watch_ops ops = {on_running, on_end};
	struct resident_launch started;

	b->keeper.incarnation = ++b->spec->incarnation;
	b->spec->restore = b->origin[0] != '\0' ? b->origin : NULL;
	if (resident_start(b->keeper.home, b->spec, &started, e) < 0)
		return -1;
	b->watch = resident_watch(&b->keeper, &started, &ops, b);
	return 0;
}

int box_start(struct box *b, struct loop *loop, struct spec *spec,
	      resident_done *on_done, void *owner, struct err *e)
{
	int home = spec->settings.home.fd;
	struct folder folder;

	*b = (struct box){{loop, home, spec->id},
			  spec,
			  .on_done = on_done,
			  .owner = owner};
	checkpoints_init(&b->checkpoints, spec);
	loop_refresh(loop);
	/* Made as a run's is, so that it is the "latest". */
	if (folder_create(home, &folder, e) < 0)
		return -1;
	memcpy(spec->id, folder.id, sizeof(spec->id));
	folder_retire(home, &folder);
	spec->lifeline = true;
	return launch(b, e);
}

static void on_refusal(struct deferred *d)
{
	struct box *b = CONTAINER_OF(d, struct box, refusal);

	finish(b, &b->cause);
}

void box_restart(struct box *b, const char *snapshot, resident_done *on_done,
		 void *owner)
{
	REQUIRE(b->on_done == NULL);
	snprintf(b->origin, sizeof(b->origin), "%s",
		 snapshot != NULL ? snapshot : "");
	b->on_done = on_done;
	b->owner = owner;
	b->restarts = b->watch != NULL;
	if (b->restarts)
		resident_stop(b->watch);
	else if (launch(b, &b->cause) < 0)
		loop_defer(b->keeper.loop, &b->refusal, on_refusal);
}

static void on_gone(void *owner, UNUSED const struct err *e)
{
	struct box *b = owner;

	if (b->watch == NULL)
		loop_stop(b->keeper.loop);
	else
		b->on_done = on_gone;
}

void box_fini(struct box *b)
{
	deferred_cancel(&b->refusal);
	b->restarts = false;
	b->on_done = on_gone;
	b->owner = b;
	if (b->watch != NULL)
		resident_stop(b->watch);
	while (b->watch != NULL)
		loop_run(b->keeper.loop);
	checkpoints_fini(&b->checkpoints);
}
