/*
 * From a spec to a running sandbox, in two steps: prepare one of the right
 * shape, then bind it to its policy and purpose. A pooled keeper waits between.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "keeper/keeper_state.h"
#include "policy/kind_aws.h"
#include "policy/kind_postgres.h"
#include "runtime/volume.h"
#include "sandbox/hide.h"
#include "sandbox/install.h"

#define STATUS_KILLED (128 + SIGKILL)
#define STATUS_NOT_FOUND 127

static void on_command_exit(void *owner, int status, const char *cause)
{
	const struct keeper *k = owner;
	AUTO(freep) char *advised = NULL;

	if (status == STATUS_NOT_FOUND && cause != NULL)
		advised = install_advise(k->ctx.spec, cause);
	keeper_end(owner, status, advised != NULL ? advised : cause);
}

static void on_link_close(void *owner, const struct err *e)
{
	struct keeper *k = owner;
	struct err why = *e;
	bool starved = runtime_explain(k->runtime, &why);

	keeping_give_up(k);
	workspace_hang_up(k->workspace);
	why.code = ERR_FAILED;
	if (starved)
		keeper_end(k, STATUS_KILLED, NULL);
	else
		keeper_fail(k, &why);
}

static void on_trusted(void *owner)
{
	const struct keeper *k = owner;

	egress_trusted(k->egress);
}

static void on_replaced(void *owner, const struct err *e)
{
	const struct keeper *k = owner;

	control_answer(k->control, e);
}

static void on_frozen(void *owner, bool frozen)
{
	struct keeper *k = owner;

	/* Whoever awaits the guest's figures gets the last ones. */
	if (frozen)
		residence_measure(k->residence);
	k->report.frozen = frozen;
	control_report(k->control, &k->report);
}

static void on_saved_to_end(void *owner, const char *snapshot)
{
	struct keeper *k = owner;

	snprintf(k->report.snapshot, sizeof(k->report.snapshot), "%s",
		 snapshot);
	k->report.planned = true;
	keeper_end(k, 0, "stopped, once it was saved");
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
	publisher_start(k->publisher, k->link);
	if (k->keeping != NULL)
		keeping_serve(k, workdir(k), on_command_exit);
	else if (console_start(k->ctx.loop, k->link, &command, on_command_exit,
			       k, &k->console, e) < 0)
		return -1;
	control_serve(k->control, NULL);
	return 0;
}

static void report(struct keeper *k, enum resident_state state)
{
	struct resident_status *r = &k->report;

	r->state = state;
	r->prepared = true;
	r->one_id = k->runtime->one_id;
	r->saves_memory = k->runtime->ops->saves_memory;
	r->resumed = k->ctx.resumed;
	r->gives_back = k->handback != NULL;
	snprintf(r->runtime, sizeof(r->runtime), "%s", k->runtime->ops->name);
	snprintf(r->caveats, sizeof(r->caveats), "%s", k->runtime->caveats);
	snprintf(r->digest, sizeof(r->digest), "%s", k->ctx.digest);
	control_report(k->control, r);
}

static void await_commands(struct keeper *k)
{
	if (k->origin != NULL)
		journal_event(k->ctx.journal,
			      "restored its %s from snapshot %s",
			      k->ctx.resumed ? "memory and files" : "files",
			      k->ctx.spec->restore);
	if (k->ctx.spec->clone)
		link_renew(k->link);
	if (volumes_are_copied(k->volumes))
		k->handback = handback_new(k->volumes, k->residence,
					   keeper_stop_now, k);
	residence_open(k->residence);
	origin_free(TAKE(k->origin));
	report(k, RESIDENT_RUNNING);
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
	    keeper_start_time_limit(k, &e) < 0)
		keeper_fail(k, &e);
}

static void on_files_back(void *owner, const struct err *e)
{
	if (e != NULL)
		keeper_fail(owner, e);
	else
		on_ready(owner);
}

static void on_finished(void *owner)
{
	const struct keeper *k = owner;

	loop_stop(k->ctx.loop);
}

static const char *purpose(const struct spec *spec)
{
	return spec->name != NULL ? spec->name : "a resident";
}

/* `airlock ps` shows this, the first record. */
static void record_start(const struct keeper *k, const char *runtime)
{
	const struct spec *spec = k->ctx.spec;

	if (spec->kept != NULL)
		journal_event(k->ctx.journal,
			      "sandbox %s runs %s in the %s runtime, as %s",
			      k->folder.id, spec->argv.items[0], runtime,
			      spec->kept);
	else if (!spec->resident)
		journal_event(k->ctx.journal,
			      "sandbox %s runs %s in the %s runtime",
			      k->folder.id, spec->argv.items[0], runtime);
	else if (spec->pooled)
		journal_event(
			k->ctx.journal,
			"sandbox %s was prepared for tenant %s in the %s runtime",
			k->folder.id, k->ctx.vault.tenant, runtime);
	else
		journal_event(
			k->ctx.journal,
			"sandbox %s serves %s for tenant %s in the %s runtime",
			k->folder.id, purpose(spec), k->ctx.vault.tenant,
			runtime);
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

	struct runtime_mount mounts[RUNTIME_MOUNTS_MAX + VOLUME_MOUNTS_MAX];
	struct runtime_shape shape = {
		.id = k->folder.id,
		.tenant = k->ctx.vault.tenant,
		.template = k->template,
		.user = s->user,
		.folder = k->folder.fd,
		.guest_program = guest,
		.mounts = mounts,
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
		.is_kept = k->keeping != NULL,
		.kept = k->keeping != NULL ? k->keeping->kept.fd : -1,
		.loop = k->ctx.loop,
	};
	const char *name =
		k->origin != NULL ? k->origin->record.runtime : s->runtime;

	memcpy(mounts, k->ctx.spec->mounts, sizeof(k->ctx.spec->mounts));
	if (runtime_select(name, &shape, &ops, e) < 0 ||
	    volumes_open(&k->ctx, ops->saves_memory, &k->volumes, e) < 0 ||
	    workspace_open(&k->ctx, ops->saves_memory, &k->workspace, e) < 0)
		return -1;
	shape.view = workspace_view(k->workspace);
	volumes_list_mounts(k->volumes, mounts, &shape.mount_count);
	record_start(k, ops->name);
	if (runtime_prepare(ops, &shape, &k->runtime, e) < 0)
		return -1;
	record_caveats(k);
	return keeping_record(k, e);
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

static int move_in(struct keeper *k, struct err *e)
{
	static const struct residence_ops ops = {
		.on_stop = keeper_stop,
		.saver = {on_frozen, on_saved_to_end, keeper_fail},
	};
	const struct parts parts = {
		.ctx = &k->ctx,
		.runtime = k->runtime,
		.link = k->link,
		.broker = egress_broker(k->egress),
		.control = k->control,
	};

	k->residence = residence_new(&parts, workdir(k), &ops, k);
	if (volumes_are_copied(k->volumes)) {
		volumes_take(k->volumes, k->link, on_files_back, k);
		k->awaited++;
	}
	if (k->origin == NULL)
		return 0;
	int pending = origin_restore(k->origin, residence_parts(k->residence),
				     on_files_back, k, e);
	if (pending < 0)
		return -1;
	k->awaited += (unsigned)pending;
	return 0;
}

/* Gives a prepared sandbox its name, environment and policy. */
static int bind_sandbox(struct keeper *k, struct err *e)
{
	const struct strings *given = &k->ctx.spec->env;
	AUTO(arena_fini) struct arena arena = {0};
	AUTO(buf_fini) struct buf aws = buf_new(AWS_ENVIRONMENT_MAX);
	AUTO(buf_fini) struct buf databases = buf_new(4 * POLICY_TEXT_MAX);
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
	postgres_put_environment(k->ctx.policy, &databases);
	for (struct slice rest = buf_slice(&databases); slice_has(rest, '\0');)
		strings_add(&env, &arena, slice_cut(&rest, '\0'));
	aws_environment(k->ctx.policy, &aws);
	for (struct slice rest = buf_slice(&aws); rest.len > 0;)
		strings_add(&env, &arena, slice_cut(&rest, '\n'));
	for (size_t i = 0; i < given->n; i++)
		strings_add(&env, &arena, slice_str(given->items[i]));
	if (fence_start(k, e) < 0)
		return -1;
	if (link_bind(k->link, TEMPLATE_HOST_NAME, (char *const *)env.items,
		      e) < 0)
		return -1;
	if (k->ctx.spec->files.n > 0 &&
	    link_files(k->link, (char *const *)k->ctx.spec->files.items, e) < 0)
		return -1;

	int pending = workspace_start(k->workspace, k->link, k->template,
				      on_files_back, k, e);
	if (pending < 0)
		return -1;
	k->awaited += (unsigned)pending;
	egress_start(k->egress, k->runtime, k->link);
	return k->ctx.spec->resident ? move_in(k, e) : 0;
}

/* A snapshot needs the very template that it was taken on. */
int keeper_open_template(struct keeper *k, struct err *e)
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

static int open_egress(struct keeper *k, struct err *e)
{
	static const struct egress_ops ops = {
		.on_ready = on_ready,
		.on_failed = keeper_fail,
		.on_replaced = on_replaced,
		.on_finished = on_finished,
	};

	k->awaited++;
	return egress_new(&k->ctx, &ops, k, &k->egress, e);
}

static void await_binding(void *owner)
{
	struct keeper *k = owner;

	rehearsal_free(TAKE(k->rehearsal));
	control_await_binding(k->control);
	report(k, RESIDENT_STARTING);
}

/* The guest asks only once, and there is no policy yet to answer by. */
static void on_roots_wanted_early(void *owner)
{
	keeper_end(owner, STATUS_FAILED,
		   "its template opened the roots of trust while in a pool");
}

static int rehearse(struct keeper *k, struct err *e)
{
	if (link_bind(k->link, TEMPLATE_HOST_NAME, k->template->env, e) < 0)
		return -1;
	link_trust_later(k->link, on_roots_wanted_early, k);
	return rehearsal_start(k->ctx.loop, k->link, k->settings->user,
			       await_binding, k, &k->rehearsal, e);
}

int keeper_start(struct keeper *k, struct err *e)
{
	const struct spec *spec = k->spec;

	k->ctx.folder = k->folder.fd;
	memcpy(k->ctx.ca_id, k->folder.id, sizeof(k->ctx.ca_id));
	if (spec->restore != NULL && origin_load(&k->ctx, &k->origin, e) < 0)
		return -1;
	if (spec->resident && keeper_open_template(k, e) < 0)
		return -1;
	if (publisher_new(&k->ctx, &k->publisher, e) < 0)
		return -1;
	/* The vault works while the sandbox is built. */
	if (!spec->pooled && open_egress(k, e) < 0)
		return -1;
	if (prepare(k, e) < 0 || open_link(k, e) < 0)
		return -1;
	if (k->runtime->patience_ms > 0)
		link_expect_life(k->link, k->runtime->patience_ms);
	allow_more_descriptors();
	if (!spec->pooled)
		return bind_sandbox(k, e);
	if (k->runtime->ops->saves_memory)
		return rehearse(k, e);
	await_binding(k);
	return 0;
}

/* Failing ends the sandbox, which cannot be done from within a request. */
static void on_binding(struct deferred *d)
{
	struct keeper *k = CONTAINER_OF(d, struct keeper, binding);
	const struct spec *spec = k->spec;
	struct err e;

	k->time_limit_ms = spec->lifetime_ms;
	k->report.incarnation = spec->incarnation;
	journal_event(k->ctx.journal, "sandbox %s now serves %s", k->folder.id,
		      purpose(spec));
	if (!spec->lifeline)
		control_cut_lifeline(k->control);
	if (folder_mark(&k->folder, NULL, !spec->lifeline, &e) < 0 ||
	    folder_note_start(&k->folder, spec->incarnation, &e) < 0 ||
	    open_egress(k, &e) < 0 || bind_sandbox(k, &e) < 0)
		keeper_fail(k, &e);
}

int keeper_bind(void *owner, struct slice binding, struct err *e)
{
	struct keeper *k = owner;
	bool was_pooled = k->spec->pooled;

	if (spec_bind(k->spec, binding, e) < 0)
		return -1;
	if (was_pooled)
		loop_defer(k->ctx.loop, &k->binding, on_binding);
	return 0;
}
