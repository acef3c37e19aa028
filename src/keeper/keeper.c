#include "keeper/keeper.h"

#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/units.h"
#include "keeper/denials.h"
#include "keeper/keeper_state.h"
#include "policy/widen.h"
#include "sandbox/resident.h"
#include "wire/control.h"

#define GRACE_MS 2000  /* between SIGTERM at the time limit and the end */
#define LAST_WORDS_S 3 /* for a reader to make room for them */

static void announce(struct keeper *k, const char *text)
{
	journal_event(k->ctx.journal, "%s", text);
	buf_str16(&k->last_words, slice_str(text));
	err_fill(&k->report.cause, ERR_FAILED, "%s", text);
}

/* Why the command was ended, if one of the operator's limits did it. */
static void explain_limit(struct keeper *k)
{
	uint64_t memory = k->settings->memory_bytes > 0
				  ? k->settings->memory_bytes
				  : k->runtime->memory_bytes;
	AUTO(freep) char *text = NULL;
	char limit[UNITS_TEXT_SIZE];

	if (k->timed_out) {
		k->status = STATUS_TIMEOUT;
		text = xasprintf(
			"timed out after %s",
			units_format_duration(k->time_limit_ms, limit));
	} else if (memory > 0 && runtime_out_of_memory(k->runtime)) {
		k->report.out_of_memory = true;
		text = xasprintf(
			"a process was killed at the memory limit of %s",
			units_format_size(memory, limit));
	}
	if (text != NULL)
		announce(k, text);
}

static void on_settled(void *owner, int status, const char *cause)
{
	keeper_end(owner, status, cause);
}

void keeper_end(struct keeper *k, int status, const char *cause)
{
	/* It may belong to the console or the link. */
	AUTO(freep) char *said = cause != NULL ? xstrdup(cause) : NULL;

	if (k->ended ||
	    workspace_settle(k->workspace, on_settled, status, said) ||
	    keeping_delays_end(k, status, said))
		return;
	k->ended = true;
	k->status = status;
	timer_stop(&k->time_limit);
	deferred_cancel(&k->binding);
	control_close(k->control);
	handback_free(TAKE(k->handback));
	volumes_cancel(k->volumes);
	workspace_cancel(k->workspace);
	residence_free(TAKE(k->residence));
	origin_free(TAKE(k->origin));
	console_free(TAKE(k->console));
	publisher_free(TAKE(k->publisher));
	rehearsal_free(TAKE(k->rehearsal));
	link_free(TAKE(k->link));
	if (k->runtime != NULL) {
		runtime_stop(k->runtime);
		explain_limit(k);
	}
	volumes_free(TAKE(k->volumes));
	if (said != NULL)
		announce(k, said);
	if (k->egress == NULL || !egress_finish(k->egress))
		loop_stop(k->ctx.loop);
}

void keeper_fail(void *owner, const struct err *e)
{
	struct keeper *k = owner;
	struct err why = *e;

	if (k->origin != NULL)
		err_prefix(&why, "restore snapshot %s", k->ctx.spec->restore);
	keeper_end(k, STATUS_FAILED, why.text);
	k->report.cause.code = why.code;
}

void keeper_stop_now(void *owner, const char *cause)
{
	keeper_end(owner, 0, cause);
}

void keeper_stop(void *owner, const char *cause)
{
	struct keeper *k = owner;
	struct err e;

	/* The guest chooses how long it takes to give its volumes back. */
	if (k->handback == NULL ||
	    (!TAKE_LEAVING(k->stopping, true) &&
	     egress_replace(k->egress, S(SPEC_POLICY_NOTHING), &e) < 0))
		keeper_stop_now(owner, cause);
	else
		handback_stop(k->handback, cause);
}

static void on_stop(void *owner, const char *cause)
{
	struct keeper *k = owner;

	k->report.planned = true;
	keeper_stop(k, cause);
}

static void on_time_limit(struct timer *t)
{
	struct keeper *k = CONTAINER_OF(t, struct keeper, time_limit);
	bool has_grace = !k->timed_out && k->console != NULL;

	k->timed_out = k->report.planned = true;
	if (!has_grace) {
		keeper_end(k, STATUS_TIMEOUT, NULL);
		return;
	}
	console_signal(k->console, SIGTERM);
	timer_start(t, GRACE_MS);
}

/* A kernel timer continues us at the limit, should we be stopped by then. */
int keeper_start_time_limit(struct keeper *k, struct err *e)
{
	uint64_t ms = k->time_limit_ms;
	struct sigevent wake = {.sigev_notify = SIGEV_SIGNAL,
				.sigev_signo = SIGCONT};
	const struct itimerspec when = {
		.it_value = {(time_t)(ms / 1000), (long)(ms % 1000) * 1000000},
		.it_interval.tv_sec = 1,
	};
	timer_t id;

	if (ms == 0)
		return 0;
	timer_start(&k->time_limit, ms);
	if (timer_create(CLOCK_MONOTONIC, &wake, &id) < 0 ||
	    timer_settime(id, 0, &when, NULL) < 0)
		return err_sys(e, "set the time limit");
	return 0;
}

static int on_set_policy(void *owner, struct slice policy, struct err *e)
{
	const struct keeper *k = owner;

	if (k->stopping)
		return err_set(e, ERR_UNAVAILABLE, "the sandbox is ending");
	if (k->ctx.spec->policy_is_fixed)
		return err_set(
			e, ERR_DENIED,
			"its policy is fixed; restart `airlock mcp` with the new one");
	return egress_replace(k->egress, policy, e);
}

static int on_allow(void *owner, struct slice hosts, struct err *e)
{
	const struct keeper *k = owner;
	AUTO(buf_fini) struct buf wider = buf_new(POLICY_TEXT_MAX);

	if (policy_widen_json(buf_slice(&k->ctx.policy_json), hosts, &wider,
			      e) < 0)
		return -1;
	return on_set_policy(owner, buf_slice(&wider), e);
}

static void on_measure(void *owner)
{
	const struct keeper *k = owner;

	residence_measure(k->residence);
}

static void on_freeze(void *owner, bool frozen)
{
	const struct keeper *k = owner;

	if (k->handback != NULL)
		handback_freeze(k->handback, frozen);
	else
		residence_freeze(k->residence, frozen);
}

static void on_save(void *owner, const struct control_save *how)
{
	const struct keeper *k = owner;

	if (k->handback != NULL)
		handback_save(k->handback, how);
	else
		residence_save(k->residence, how);
}

static void live(struct keeper *k)
{
	struct err e;

	timer_init(&k->time_limit, k->ctx.loop, on_time_limit);
	if (keeper_start(k, &e) < 0)
		keeper_fail(k, &e);
	else
		loop_run(k->ctx.loop);
	REQUIRE(k->ended);
	egress_free(k->egress);
	fence_free(k->fence);
	runtime_destroy(k->runtime);
	if (workspace_close(TAKE(k->workspace), &e) < 0) {
		k->status = STATUS_FAILED;
		announce(k, e.text);
	}
	policy_free(k->ctx.policy);
	buf_fini(&k->ctx.policy_json);
	k->denials = journal_totals(k->ctx.journal).denials;
	if (k->keeping == NULL &&
	    denials_fail(k->spec, k->status, k->denials)) {
		k->status = STATUS_DENIED;
		announce(k, DENIALS_CAUSE);
	}
	journal_event(k->ctx.journal, "ended with status %d", k->status);
}

static volatile sig_atomic_t final_status;

static void on_nobody_reading(UNUSED int signo)
{
	_exit(final_status);
}

/* The command may have filled standard error. The log has all of this too. */
static void say_last_words(struct keeper *k)
{
	sigset_t alarm_only;

	final_status = k->status;
	signal(SIGALRM, on_nobody_reading);
	sigemptyset(&alarm_only);
	sigaddset(&alarm_only, SIGALRM);
	sigprocmask(SIG_UNBLOCK, &alarm_only, NULL);
	alarm(LAST_WORDS_S);
	for (struct reader r = rd_new(buf_slice(&k->last_words));
	     rd_more(&r);) {
		struct slice text = rd_str16(&r);

		log_say("%.*s", SLICE_FMT(text));
	}
	journal_close(k->ctx.journal);
	alarm(0);
}

static const struct control_ops control_ops = {
	.on_set_policy = on_set_policy,
	.on_allow = on_allow,
	.on_measure = on_measure,
	.on_stop = on_stop,
	.on_freeze = on_freeze,
	.on_save = on_save,
	.on_bind = keeper_bind,
};

static int open_foreground(struct keeper *k, struct err *e)
{
	int home = k->settings->home.fd;

	k->time_limit_ms = k->settings->timeout_ms;
	resident_sweep(home, NULL);
	if (keeping_recall(k, e) < 0 || keeper_open_template(k, e) < 0 ||
	    folder_create(home, &k->folder, e) < 0 ||
	    journal_open(k->ctx.loop, k->folder.fd, &k->ctx.journal, e) < 0)
		return -1;
	int listener = home_listen(k->folder.fd, FOLDER_CONTROL, e);
	if (listener < 0)
		return -1;
	k->control = control_new(k->ctx.loop, listener, &control_ops, k);
	return 0;
}

static int open_resident(struct keeper *k, struct err *e)
{
	const struct spec *spec = k->ctx.spec;

	k->time_limit_ms = spec->lifetime_ms;
	memcpy(k->folder.id, spec->id, sizeof(k->folder.id));
	k->folder.fd = CONTROL_FD_FOLDER;
	k->control =
		control_new(k->ctx.loop, CONTROL_FD_LISTENER, &control_ops, k);
	control_adopt(k->control, CONTROL_FD_FIRST,
		      spec->lifeline || spec->pooled);
	if (folder_note_start(&k->folder, spec->incarnation, e) < 0 ||
	    journal_open(k->ctx.loop, k->folder.fd, &k->ctx.journal, e) < 0)
		return -1;
	if (spec->search_path != NULL &&
	    setenv("PATH", spec->search_path, true) < 0)
		return err_sys(e, "set PATH");
	return 0;
}

/* For the watchers of today, and in the folder for those that come later. */
static void report_end(struct keeper *k)
{
	struct resident_status *r = &k->report;
	AUTO(buf_fini) struct buf bytes = buf_new(sizeof(*r) + KIB);
	struct err e;

	r->timed_out = k->timed_out;
	r->frozen = false;
	r->state = k->status == 0 || k->timed_out ? RESIDENT_STOPPED
						  : RESIDENT_FAILED;
	resident_put_status(&bytes, r);
	if (file_write(k->folder.fd, FOLDER_END, buf_slice(&bytes), 0600, &e) <
	    0)
		log_say("%s", e.text);
	control_report(k->control, r);
	if (r->state == RESIDENT_STOPPED)
		buf_clear(&k->last_words);
}

/* One that interrupted a boot has waited for the tidying, and now ends us. */
static void unblock_signals(void)
{
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

int keeper_run(struct spec *spec, struct keeping *keeping)
{
	const struct settings *s = &spec->settings;
	struct keeper k = {
		.ctx.loop = loop_new(),
		.ctx.spec = spec,
		.ctx.id = k.folder.id,
		.ctx.vault = {s->home.path, s->master_key_file,
			      spec->tenant != NULL ? spec->tenant
						   : VAULT_TENANT_DEFAULT,
			      s,
			      spec->lent != NULL ? secret_expose(spec->lent)
						 : S("")},
		.spec = spec,
		.keeping = keeping,
		.settings = s,
		.folder.fd = -1,
		.status = STATUS_FAILED,
		.report.version = CONTROL_VERSION,
		.report.incarnation = spec->incarnation,
		.last_words = buf_new(16 * KIB),
	};
	struct err *e = &k.report.cause;

	if ((spec->resident ? open_resident(&k, e) : open_foreground(&k, e)) <
	    0)
		log_say("%s", e->text);
	else
		live(&k);
	journal_flush(k.ctx.journal);
	if (spec->resident)
		report_end(&k);
	folder_retire(s->home.fd, &k.folder);
	control_free(k.control);
	say_last_words(&k);
	keeping_finish(&k);
	template_free(k.template);
	buf_fini(&k.last_words);
	loop_free(k.ctx.loop);
	unblock_signals();
	return k.status;
}
