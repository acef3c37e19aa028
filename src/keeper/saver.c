#include "keeper/saver.h"

#include <errno.h>
#include <stdio.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "keeper/archive.h"
#include "keeper/freezer.h"
#include "keeper/record.h"
#include "sandbox/snapshot.h"

#define STOP_WAIT_MS 120000 /* a machine must flush its disk */

enum step {
	STEP_NONE,
	STEP_ASKED,
	STEP_CAPTURING,
	STEP_SEALING,
};

struct saver {
	const struct parts *parts;
	const struct context *ctx;
	const struct saver_ops *ops;
	void *owner;
	struct deferred advance;

	struct freezer freezer;
	bool want_frozen, said_frozen;

	/* Set while the guest is stopping its processes. e is NULL if it has.
	 */
	void (*then)(struct saver *s, const struct err *e);
	struct timer stop_wait;
	struct err stop_failure; /* if it has a text */

	enum step step;
	struct control_save how;
	struct resident_saved saved;
	uint64_t began_ms;
	int capture; /* or -1 */
	struct archive *archive;
	struct snapshot_call *sealing;

	/* The last snapshot that was taken, or else started from. */
	char last[RESIDENT_SNAPSHOT_ID_MAX + 1];
	struct resident_saved last_saved; /* with no size if it is not ours */
};

static void on_advance(struct deferred *d);

static void advance_soon(struct saver *s)
{
	loop_defer(s->ctx->loop, &s->advance, on_advance);
}

/* May free the saver. */
static void give_up(struct saver *s, struct err *e)
{
	err_prefix(e, "the sandbox cannot be made to run again");
	s->ops->on_failed(s->owner, e);
}

/* Stopping the processes */

static void on_stop_wait_over(struct timer *t)
{
	struct saver *s = CONTAINER_OF(t, struct saver, stop_wait);
	struct err why = s->stop_failure;

	TAKE(s->then)(s, why.text[0] != '\0' ? &why : NULL);
}

/* Goes on from the loop, since a capture may replace the link's channel. */
static void on_stopped(void *arg, const char *cause)
{
	struct saver *s = arg;

	if (s->then == NULL)
		return;
	s->stop_failure = (struct err){0};
	if (cause[0] != '\0')
		err_fill(&s->stop_failure, ERR_FAILED,
			 "the sandbox is not fit to be saved: %s", cause);
	timer_start(&s->stop_wait, 0);
}

/* May free the saver. */
static void stop_processes(struct saver *s,
			   void (*then)(struct saver *s, const struct err *e))
{
	struct err e;

	if (freezer_stop(&s->freezer, on_stopped, s, &e) < 0) {
		give_up(s, &e);
		return;
	}
	s->then = then;
	err_fill(&s->stop_failure, ERR_TIMEOUT,
		 "the sandbox did not stop its processes in %d seconds",
		 STOP_WAIT_MS / 1000);
	timer_start(&s->stop_wait, STOP_WAIT_MS);
}

/* Freezing */

static void say_frozen(struct saver *s, bool frozen)
{
	if (TAKE_LEAVING(s->said_frozen, frozen) != frozen) {
		journal_event(s->ctx->journal, "the sandbox is %s",
			      frozen ? "paused" : "awake");
		s->ops->on_frozen(s->owner, frozen);
	}
	control_frozen(s->parts->control, NULL);
}

static void after_pausing(struct saver *s, const struct err *e)
{
	if (e != NULL && TAKE_LEAVING(s->want_frozen, false))
		control_frozen(s->parts->control, e);
	advance_soon(s);
}

/* Returns whether it is as wanted. If not, the saver may have been freed. */
static bool settle(struct saver *s)
{
	struct err e;

	if (!s->want_frozen) {
		if (freezer_run(&s->freezer, &e) < 0) {
			give_up(s, &e);
			return false;
		}
	} else if (freezer_freeze(&s->freezer, &e) < 0) {
		if (e.code != ERR_NOT_FOUND) {
			after_pausing(s, &e);
			return false;
		}
		if (!s->freezer.stopped) {
			stop_processes(s, after_pausing);
			return false;
		}
	}
	say_frozen(s, s->want_frozen);
	return true;
}

/* Saving */

static void discard_capture(struct saver *s)
{
	archive_free(TAKE(s->archive));
	snapshot_call_free(TAKE(s->sealing));
	closep(&s->capture);
	if (dir_remove(s->ctx->folder, FOLDER_CAPTURE) < 0)
		journal_fault(s->ctx->journal, "remove a capture: %s",
			      strerror(errno));
}

static void fail_save(struct saver *s, const struct err *cause)
{
	struct err e = *cause;

	/* A caller would take these for the sandbox's end, or a session's. */
	if (e.code == ERR_UNAVAILABLE || e.code == ERR_NOT_FOUND)
		e.code = ERR_FAILED;
	if (e.sys == ENOSPC || e.sys == EDQUOT || e.sys == EFBIG)
		e.code = ERR_LIMIT;
	discard_capture(s);
	journal_fault(s->ctx->journal, "snapshot %s was not taken: %s",
		      s->how.snapshot, e.text);
	s->step = STEP_NONE;
	control_fix_sessions(s->parts->control, false);
	control_saved(s->parts->control, &s->saved, &e);
	advance_soon(s);
}

static void on_sealed(void *owner, const struct snapshot_info *info,
		      const struct err *e)
{
	struct saver *s = owner;
	struct err why;

	/* To end on an older snapshot of that id would lose all that came
	 * since. */
	if (e == NULL && info->was_whole && s->how.then_end) {
		err_fill(&why, ERR_INVALID, "it exists already");
		e = &why;
	}
	if (e != NULL) {
		fail_save(s, e);
		return;
	}
	s->saved.size_bytes = info->size_bytes;
	s->saved.stored_bytes = info->stored_bytes;
	s->last_saved = s->saved;
	memcpy(s->last, s->how.snapshot, sizeof(s->last));
	discard_capture(s);
	s->step = STEP_NONE;
	journal_event(s->ctx->journal, "saved its %s as snapshot %s",
		      s->saved.full ? "memory and files" : "files", s->last);
	control_saved(s->parts->control, &s->saved, NULL);
	if (s->how.then_end)
		s->ops->on_saved_to_end(s->owner, s->last);
}

static int write_record(const struct saver *s, struct err *e)
{
	const struct parts *parts = s->parts;
	AUTO(buf_fini) struct buf names = buf_new(RECORD_MAX);
	AUTO(buf_fini) struct buf processes = buf_new(RECORD_MAX);
	AUTO(buf_fini) struct buf sessions = buf_new(RECORD_MAX);
	AUTO(buf_fini) struct buf bytes = buf_new(RECORD_MAX);

	broker_save(parts->broker, &names);
	if (s->saved.full)
		link_save(parts->link, &processes);
	jobs_save(parts->jobs, &sessions);

	struct record r = {
		.full = s->saved.full,
		.names = buf_slice(&names),
		.processes = buf_slice(&processes),
		.sessions = buf_slice(&sessions),
	};
	snprintf(r.runtime, sizeof(r.runtime), "%s", parts->runtime->ops->name);
	snprintf(r.digest, sizeof(r.digest), "%s", s->ctx->digest);
	memcpy(r.ca_id, s->ctx->ca_id, sizeof(r.ca_id));
	record_encode(&r, &bytes);
	if (names.bad || processes.bad || sessions.bad || bytes.bad)
		return err_set(e, ERR_LIMIT, "its sessions are over %zu bytes",
			       RECORD_MAX);
	return file_write(s->capture, RECORD_FILE, buf_slice(&bytes), 0600, e);
}

static void seal(struct saver *s)
{
	const char *parent = s->how.parent[0] != '\0' ? s->how.parent : s->last;

	s->step = STEP_SEALING;
	s->sealing = snapshot_save(
		s->ctx->loop, &s->ctx->vault, s->how.snapshot,
		parent[0] != '\0' ? parent : NULL, s->capture, on_sealed, s);
}

/* e is NULL if the runtime's part of the capture is whole. */
static void on_captured(void *owner, const struct err *e)
{
	struct saver *s = owner;
	struct err why, fatal;

	if (e == NULL && write_record(s, &why) < 0)
		e = &why;
	if (e == NULL && s->how.then_end) {
		control_fix_sessions(s->parts->control, true);
	} else if ((s->want_frozen ? freezer_resume(&s->freezer, &fatal)
				   : freezer_run(&s->freezer, &fatal)) < 0) {
		give_up(s, &fatal);
		return;
	}
	loop_refresh(s->ctx->loop);
	s->saved.pause_ms =
		MAX(loop_now_ms(s->ctx->loop), s->began_ms) - s->began_ms;
	if (e != NULL)
		fail_save(s, e);
	else
		seal(s);
	advance_soon(s);
}

static int capture_machine(struct saver *s, struct err *e)
{
	struct runtime *rt = s->parts->runtime;

	if (freezer_freeze(&s->freezer, e) < 0)
		return -1;
	int result = runtime_capture(rt, s->capture, s->saved.full, e);
	if (rt->stream_broken)
		link_disconnect(s->parts->link);
	return result;
}

static void capture(struct saver *s, const struct err *e)
{
	struct err why;

	if (e != NULL)
		on_captured(s, e);
	else if (s->parts->runtime->ops->saves_memory)
		on_captured(s, capture_machine(s, &why) < 0 ? &why : NULL);
	else if (archive_start(s->ctx, s->parts->link, ARCHIVE_SAVE, s->capture,
			       on_captured, s, &s->archive, &why) < 0)
		on_captured(s, &why);
}

static void begin_save(struct saver *s)
{
	struct err e;

	if (!s->how.then_end && s->last_saved.size_bytes > 0 &&
	    strcmp(s->last, s->how.snapshot) == 0) {
		s->step = STEP_NONE;
		control_saved(s->parts->control, &s->last_saved, NULL);
		return;
	}
	s->capture = folder_make_capture(s->ctx->folder, &e);
	if (s->capture < 0) {
		fail_save(s, &e);
		return;
	}
	s->step = STEP_CAPTURING;
	s->saved.full =
		s->how.with_memory && s->parts->runtime->ops->saves_memory;
	s->began_ms = loop_now_ms(s->ctx->loop);
	stop_processes(s, capture);
}

static void on_advance(struct deferred *d)
{
	struct saver *s = CONTAINER_OF(d, struct saver, advance);
	bool busy = s->then != NULL || s->step == STEP_CAPTURING ||
		    (s->step == STEP_SEALING && s->how.then_end);

	if (!busy && settle(s) && s->step == STEP_ASKED)
		begin_save(s);
}

void saver_freeze(struct saver *s, bool frozen)
{
	s->want_frozen = frozen;
	advance_soon(s);
}

void saver_save(struct saver *s, const struct control_save *how)
{
	REQUIRE(s->step == STEP_NONE);
	s->step = STEP_ASKED;
	s->how = *how;
	s->saved = (struct resident_saved){0};
	advance_soon(s);
}

int saver_interrupt(const struct saver *s, bool still, struct err *e)
{
	return freezer_interrupt(&s->freezer, still, e);
}

bool saver_is_holding(const struct saver *s)
{
	return s->freezer.held;
}

struct saver *saver_new(const struct parts *parts, const struct saver_ops *ops,
			void *owner)
{
	struct saver *s = NEW(struct saver);

	s->parts = s->freezer.parts = parts;
	s->ctx = parts->ctx;
	s->ops = ops;
	s->owner = owner;
	s->capture = -1;
	timer_init(&s->stop_wait, s->ctx->loop, on_stop_wait_over);
	if (s->ctx->spec->restore != NULL)
		snprintf(s->last, sizeof(s->last), "%s", s->ctx->spec->restore);
	return s;
}

void saver_free(struct saver *s)
{
	if (s == NULL)
		return;
	discard_capture(s);
	deferred_cancel(&s->advance);
	timer_stop(&s->stop_wait);
	free(s);
}
