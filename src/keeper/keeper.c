#include "keeper/keeper.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "base/units.h"
#include "keeper/console.h"
#include "keeper/control.h"
#include "keeper/egress.h"
#include "keeper/origin.h"
#include "keeper/residence.h"
#include "sandbox/folder.h"
#include "sandbox/hide.h"
#include "sandbox/resident.h"
#include "wire/control.h"

#define GRACE_MS 2000  /* between SIGTERM at the time limit and the end */
#define LAST_WORDS_S 3 /* for a reader to make room for them */
#define STATUS_KILLED (128 + SIGKILL)

struct keeper {
	struct context ctx;
	const struct settings *settings;
	struct folder folder;
	struct template *template; /* NULL for the host's */
	struct origin *origin;	   /* until it runs, if it has one */
	struct runtime *runtime;
	struct link *link;
	struct egress *egress;
	struct control *control;
	struct console *console;     /* once it runs, it has either this */
	struct residence *residence; /* or this */
	unsigned awaited;	     /* things, before it may run */
	struct timer time_limit;
	uint64_t time_limit_ms;
	bool timed_out, ended;
	int status;
	struct resident_status report;
	struct buf last_words; /* each a str16, said once all else is done */
};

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

/* Every way out leads here. The loop stops once the gateway has gone. */
static void end(struct keeper *k, int status, const char *cause)
{
	/* It may belong to the console or the link. */
	AUTO(freep) char *said = cause != NULL ? xstrdup(cause) : NULL;

	if (k->ended)
		return;
	k->ended = true;
	k->status = status;
	timer_stop(&k->time_limit);
	control_close(k->control);
	residence_free(TAKE(k->residence));
	origin_free(TAKE(k->origin));
	console_free(TAKE(k->console));
	link_free(TAKE(k->link));
	if (k->runtime != NULL) {
		runtime_stop(k->runtime);
		explain_limit(k);
	}
	if (said != NULL)
		announce(k, said);
	if (k->egress == NULL || !egress_finish(k->egress))
		loop_stop(k->ctx.loop);
}

static void on_command_exit(void *owner, int status, const char *cause)
{
	end(owner, status, cause);
}

static void on_failed(void *owner, const struct err *e)
{
	struct keeper *k = owner;
	struct err why = *e;

	if (k->origin != NULL)
		err_prefix(&why, "restore snapshot %s", k->ctx.spec->restore);
	end(k, STATUS_FAILED, why.text);
	k->report.cause.code = why.code;
}

static void on_stop(void *owner, const char *cause)
{
	end(owner, 0, cause);
}

static void on_link_close(void *owner, const struct err *e)
{
	struct keeper *k = owner;
	struct err why = *e;
	bool starved = runtime_explain(k->runtime, &why);

	why.code = ERR_FAILED;
	if (starved)
		end(k, STATUS_KILLED, NULL);
	else
		on_failed(k, &why);
}

static void on_trusted(void *owner)
{
	const struct keeper *k = owner;

	egress_trusted(k->egress);
}

static void on_time_limit(struct timer *t)
{
	struct keeper *k = CONTAINER_OF(t, struct keeper, time_limit);
	bool has_grace = !k->timed_out && k->console != NULL;

	k->timed_out = true;
	if (!has_grace) {
		end(k, STATUS_TIMEOUT, NULL);
		return;
	}
	console_signal(k->console, SIGTERM);
	timer_start(t, GRACE_MS);
}

/* A kernel timer continues us at the limit, should we be stopped by then. */
static int start_time_limit(struct keeper *k, uint64_t ms, struct err *e)
{
	struct sigevent wake = {.sigev_notify = SIGEV_SIGNAL,
				.sigev_signo = SIGCONT};
	const struct itimerspec when = {
		.it_value = {(time_t)(ms / 1000), (long)(ms % 1000) * 1000000},
		.it_interval.tv_sec = 1,
	};
	timer_t id;

	timer_start(&k->time_limit, ms);
	if (timer_create(CLOCK_MONOTONIC, &wake, &id) < 0 ||
	    timer_settime(id, 0, &when, NULL) < 0)
		return err_sys(e, "set the time limit");
	return 0;
}

static int on_set_policy(void *owner, struct slice policy, struct err *e)
{
	const struct keeper *k = owner;

	return egress_replace(k->egress, policy, e);
}

static void on_replaced(void *owner, const struct err *e)
{
	const struct keeper *k = owner;

	control_answer(k->control, e);
}

static void on_measure(void *owner)
{
	const struct keeper *k = owner;

	residence_measure(k->residence);
}

static void on_freeze(void *owner, bool frozen)
{
	const struct keeper *k = owner;

	residence_freeze(k->residence, frozen);
}

static void on_frozen(void *owner, bool frozen)
{
	struct keeper *k = owner;

	k->report.frozen = frozen;
	control_report(k->control, &k->report);
}

static void on_save(void *owner, const struct control_save *how)
{
	const struct keeper *k = owner;

	residence_save(k->residence, how);
}

static void on_saved_to_end(void *owner, const char *snapshot)
{
	struct keeper *k = owner;

	snprintf(k->report.snapshot, sizeof(k->report.snapshot), "%s",
		 snapshot);
	end(k, 0, "stopped, once it was saved");
}

static const char *workdir(const struct keeper *k)
{
	if (k->ctx.spec->workdir == NULL && k->template != NULL)
		return k->template->workdir;
	return k->ctx.spec->workdir;
}

static int run_command(struct keeper *k, struct err *e)
{
	const struct console_command command = {
		.argv = (char *const *)k->ctx.spec->argv.items,
		.user = k->settings->user,
		.cwd = workdir(k),
	};

	if (k->runtime->caveats[0] != '\0')
		log_say("%s", k->runtime->caveats);
	if (console_start(k->ctx.loop, k->link, &command, on_command_exit, k,
			  &k->console, e) < 0)
		return -1;
	control_serve(k->control, NULL);
	return 0;
}

static void await_commands(struct keeper *k)
{
	struct resident_status *r = &k->report;

	r->state = RESIDENT_RUNNING;
	r->one_id = k->runtime->one_id;
	r->saves_memory = k->runtime->ops->saves_memory;
	snprintf(r->runtime, sizeof(r->runtime), "%s", k->runtime->ops->name);
	snprintf(r->caveats, sizeof(r->caveats), "%s", k->runtime->caveats);
	snprintf(r->digest, sizeof(r->digest), "%s", k->ctx.digest);
	r->resumed = k->ctx.resumed;
	if (k->origin != NULL)
		journal_event(k->ctx.journal,
			      "restored its %s from snapshot %s",
			      r->resumed ? "memory and files" : "files",
			      k->ctx.spec->restore);
	if (k->ctx.spec->clone)
		link_renew(k->link);
	residence_open(k->residence);
	origin_free(TAKE(k->origin));
	control_report(k->control, r);
}

/* The policy is in force; or an old guest, or its files, are back. */
static void on_ready(void *owner)
{
	struct keeper *k = owner;
	struct err e;

	if (--k->awaited > 0)
		return;
	if (k->ctx.spec->resident)
		await_commands(k);
	if ((!k->ctx.spec->resident && run_command(k, &e) < 0) ||
	    (k->time_limit_ms > 0 &&
	     start_time_limit(k, k->time_limit_ms, &e) < 0))
		on_failed(k, &e);
}

static void on_files_back(void *owner, const struct err *e)
{
	if (e != NULL)
		on_failed(owner, e);
	else
		on_ready(owner);
}

static void on_finished(void *owner)
{
	const struct keeper *k = owner;

	loop_stop(k->ctx.loop);
}

/* `airlock ps` shows this, the first record. */
static void record_start(const struct keeper *k, const char *runtime)
{
	const struct spec *spec = k->ctx.spec;

	if (!spec->resident)
		journal_event(k->ctx.journal,
			      "sandbox %s runs %s in the %s runtime",
			      k->folder.id, spec->argv.items[0], runtime);
	else
		journal_event(
			k->ctx.journal,
			"sandbox %s serves %s for tenant %s in the %s runtime",
			k->folder.id,
			spec->name != NULL ? spec->name : "a resident",
			k->ctx.vault.tenant, runtime);
}

static void record_caveats(const struct keeper *k)
{
	for (struct slice rest = slice_str(k->runtime->caveats);
	     rest.len > 0;) {
		struct slice line = slice_cut(&rest, '\n');

		journal_event(k->ctx.journal, "%.*s", SLICE_FMT(line));
	}
}

/* Builds a sandbox of the right shape, which knows nothing of its purpose. */
static int prepare(struct keeper *k, struct err *e)
{
	const struct runtime_ops *ops = NULL;
	const struct settings *s = k->settings;
	AUTO(arena_fini) struct arena arena = {0};
	struct strings hidden = {0};
	char path[PATH_MAX];

	if (hide_list(s, &arena, &hidden, e) < 0 ||
	    spawn_find(k->template != NULL ? GUEST_STATIC : "airlock-guest",
		       path, e) < 0)
		return -1;
	AUTO(closep) int guest = open(path, O_RDONLY | O_CLOEXEC);
	if (guest < 0)
		return err_sys(e, "%s", path);

	const struct runtime_shape shape = {
		.id = k->folder.id,
		.tenant = k->ctx.vault.tenant,
		.template = k->template,
		.user = s->user,
		.folder = k->folder.fd,
		.guest_program = guest,
		.mounts = k->ctx.spec->mounts,
		.mount_count = k->ctx.spec->nmounts,
		.hidden = hidden.items,
		.hidden_count = hidden.n,
		.limits.memory_bytes = s->memory_bytes,
		.limits.disk_bytes = s->disk_bytes,
		.limits.pids = (uint32_t)s->pids,
		.limits.millicpus = (uint32_t)s->cpus_milli,
		.limits.disk_bytes_per_s = s->disk_rate_bytes,
		.cgroup = s->cgroup,
		.may_freeze = k->ctx.spec->resident,
		.machine = {&s->home, s->firecracker, s->emulate,
			    s->boot_timeout_ms, s->cold_boot},
		.restore = k->origin != NULL ? k->origin->capture : -1,
		.loop = k->ctx.loop,
	};
	const char *name =
		k->origin != NULL ? k->origin->record.runtime : s->runtime;

	if (runtime_select(name, &shape, &ops, e) < 0)
		return -1;
	record_start(k, ops->name);
	if (runtime_prepare(ops, &shape, &k->runtime, e) < 0)
		return -1;
	record_caveats(k);
	return 0;
}

static int open_link(struct keeper *k, struct err *e)
{
	static const struct link_ops ops = {on_link_close, on_trusted,
					    on_ready};

	if (k->runtime->resumed != k->ctx.resumed)
		return err_set(e, ERR_INVALID,
			       "it is not what its record says");
	int stream = TAKE_FD(k->runtime->stream);
	if (!k->ctx.resumed) {
		k->link = link_new(k->ctx.loop, stream, &ops, k);
		return 0;
	}
	if (link_restore(k->ctx.loop, stream, k->origin->record.processes, &ops,
			 k, &k->link, e) < 0)
		return -1;
	link_resume(k->link);
	k->awaited++;
	return 0;
}

/* Gives a prepared sandbox its name, environment and policy. */
static int bind_sandbox(struct keeper *k, struct err *e)
{
	const struct strings *given = &k->ctx.spec->env;
	AUTO(arena_fini) struct arena arena = {0};
	struct strings env = {.items = arena_alloc(&arena, 1, sizeof(char *))};
	const char *name;

	for (size_t i = 0; k->template != NULL && k->template->env[i] != NULL;
	     i++)
		strings_add(&env, &arena, slice_str(k->template->env[i]));
	for (size_t i = 0; (name = policy_placeholder_env(k->ctx.policy, i));
	     i++) {
		AUTO(freep)
		char *pair = xasprintf("%s=" POLICY_PLACEHOLDER, name);

		strings_add(&env, &arena, slice_str(pair));
	}
	for (size_t i = 0; i < given->n; i++)
		strings_add(&env, &arena, slice_str(given->items[i]));
	if (open_link(k, e) < 0 || link_bind(k->link, TEMPLATE_HOST_NAME,
					     (char *const *)env.items, e) < 0)
		return -1;
	if (k->runtime->patience_ms > 0)
		link_expect_life(k->link, k->runtime->patience_ms);
	egress_start(k->egress, k->runtime, k->link);
	return 0;
}

static int move_in(struct keeper *k, struct err *e)
{
	static const struct residence_ops ops = {
		.on_stop = on_stop,
		.saver = {on_frozen, on_saved_to_end, on_failed},
	};
	const struct parts parts = {
		.ctx = &k->ctx,
		.runtime = k->runtime,
		.link = k->link,
		.broker = egress_broker(k->egress),
		.control = k->control,
	};

	k->residence = residence_new(&parts, workdir(k), &ops, k);
	if (k->origin == NULL)
		return 0;
	int pending = origin_restore(k->origin, residence_parts(k->residence),
				     on_files_back, k, e);
	if (pending < 0)
		return -1;
	k->awaited += (unsigned)pending;
	return 0;
}

/* A snapshot needs the very template that it was taken on. */
static int open_template(struct keeper *k, struct err *e)
{
	const char *owner = k->ctx.spec->template_tenant;
	const char *name = k->settings->template;

	if (k->origin != NULL)
		name = k->origin->record.digest[0] != '\0'
			       ? k->origin->record.digest
			       : TEMPLATE_HOST;
	if (template_open(&k->settings->home,
			  owner != NULL ? owner : k->ctx.vault.tenant, name,
			  &k->template, e) < 0)
		return -1;
	k->ctx.digest = k->template != NULL ? k->template->digest : "";
	return 0;
}

/*
 * For dials in flight. Not before the guest has inherited the caller's limit.
 */
static void allow_more_descriptors(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

static int start(struct keeper *k, struct err *e)
{
	static const struct egress_ops ops = {
		.on_ready = on_ready,
		.on_failed = on_failed,
		.on_replaced = on_replaced,
		.on_finished = on_finished,
	};
	const struct spec *spec = k->ctx.spec;

	k->ctx.folder = k->folder.fd;
	memcpy(k->ctx.ca_id, k->folder.id, sizeof(k->ctx.ca_id));
	k->awaited = 1;
	if ((spec->restore != NULL &&
	     origin_load(&k->ctx, &k->origin, e) < 0) ||
	    (spec->resident && open_template(k, e) < 0) ||
	    egress_new(&k->ctx, &ops, k, &k->egress, e) < 0 ||
	    prepare(k, e) < 0)
		return -1;
	allow_more_descriptors();
	if (bind_sandbox(k, e) < 0)
		return -1;
	return spec->resident ? move_in(k, e) : 0;
}

static void live(struct keeper *k)
{
	struct err e;

	timer_init(&k->time_limit, k->ctx.loop, on_time_limit);
	if (start(k, &e) < 0)
		on_failed(k, &e);
	else
		loop_run(k->ctx.loop);
	REQUIRE(k->ended);
	egress_free(k->egress);
	runtime_destroy(k->runtime);
	policy_free(k->ctx.policy);
	buf_fini(&k->ctx.policy_json);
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
	.on_measure = on_measure,
	.on_stop = on_stop,
	.on_freeze = on_freeze,
	.on_save = on_save,
};

static int open_foreground(struct keeper *k, struct err *e)
{
	int home = k->settings->home.fd;

	k->time_limit_ms = k->settings->timeout_ms;
	resident_sweep(home, NULL);
	if (open_template(k, e) < 0 || folder_create(home, &k->folder, e) < 0 ||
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
	control_adopt(k->control, CONTROL_FD_FIRST, spec->lifeline);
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

int keeper_run(const struct spec *spec)
{
	const struct settings *s = &spec->settings;
	struct keeper k = {
		.ctx.loop = loop_new(),
		.ctx.spec = spec,
		.ctx.id = k.folder.id,
		.ctx.vault = {s->home.path, s->master_key_file,
			      spec->tenant != NULL ? spec->tenant
						   : VAULT_TENANT_DEFAULT},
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
	template_free(k.template);
	buf_fini(&k.last_words);
	loop_free(k.ctx.loop);
	unblock_signals();
	return k.status;
}
