#include "builder/dockerfile/sandbox.h"

#include <errno.h>
#include <stdio.h>

#include "audit/log.h"
#include "audit/summary.h"
#include "base/log.h"
#include "base/text.h"
#include "runtime/choice.h"
#include "wire/ustar.h"

#define LINE_LEN_MAX (4 * KIB)
#define HEADERS_MIN (16 * MIB)
#define EXPORT_MS ((uint64_t)3600 * 1000)

struct job {
	const struct sandbox_step *step;
	struct resident keeper;
	struct resident_watch *watch;
	struct resident_call *call;
	struct resident_exit exit;
	struct buf lines[2]; /* of standard output and error, so far */
	struct blob *blob;
	uint64_t exported, most; /* bytes */
	bool succeeded, failed;
	bool lost; /* the failure was the sandbox's, whose end tells more */
	struct err *e;
};

static void job_fini(struct job *j)
{
	resident_call_free(j->call);
	resident_watch_free(j->watch);
	blob_free(j->blob);
	buf_fini(&j->lines[0]);
	buf_fini(&j->lines[1]);
	loop_free(j->keeper.loop);
}

static void show_line(struct buf *line)
{
	char room[4 * LINE_LEN_MAX];
	struct buf text = buf_over(room, sizeof(room));

	text_printable(&text, buf_slice(line));
	if (buf_len(&text) > 0)
		fprintf(stderr, "  %.*s\n", SLICE_FMT(buf_slice(&text)));
	buf_clear(line);
}

static void show(struct job *j, enum guest_stream stream, struct slice data)
{
	struct buf *line = &j->lines[stream != STREAM_STDOUT];

	for (size_t i = 0; i < data.len; i++) {
		uint8_t c = data.ptr[i];

		if (c != '\n' && c != '\r')
			buf_u8(line, c == '\t' ? ' ' : c);
		if (c == '\n' || c == '\r' || buf_len(line) == LINE_LEN_MAX)
			show_line(line);
	}
}

static void show_rest(struct job *j)
{
	show_line(&j->lines[0]);
	show_line(&j->lines[1]);
}

/* After j->e has been filled, unless it has succeeded. */
static void finish(struct job *j)
{
	j->failed = !j->succeeded;
	resident_call_free(TAKE(j->call));
	resident_stop(j->watch);
}

static void on_exit_seen(void *owner, const struct resident_exit *exit)
{
	((struct job *)owner)->exit = *exit;
}

/* Whether the call's process has done well. If not, the job is finished. */
static bool judge(struct job *j, const char *what, const struct err *error)
{
	const struct resident_exit *x = &j->exit;

	show_rest(j);
	j->lost = error != NULL;
	if (error != NULL)
		*j->e = *error;
	else if (x->timed_out)
		err_fill(j->e, ERR_TIMEOUT, "%s ran out of time", what);
	else if (x->cause[0] != '\0')
		err_fill(j->e, ERR_FAILED, "%s", x->cause);
	else if (x->status != 0)
		err_fill(
			j->e, ERR_FAILED,
			"%s ended with status %d; its requests are in `airlock audit %s`",
			what, x->status, j->keeper.id);
	else
		return true;
	finish(j);
	return false;
}

static void on_layer_output(void *owner, enum guest_stream stream,
			    UNUSED uint64_t seq, struct slice data)
{
	struct job *j = owner;

	if (stream != STREAM_STDOUT) {
		show(j, stream, data);
		return;
	}
	j->exported += data.len;
	if (j->exported > j->most)
		err_fill(
			j->e, ERR_LIMIT,
			"the step's changes, with any holes in files filled, are more than --disk or --max-size allows");
	if (j->exported > j->most || blob_write(j->blob, data, j->e) < 0)
		finish(j);
}

static void on_exported(void *owner, const struct err *error)
{
	struct job *j = owner;

	j->succeeded = judge(j, "collecting the changes", error);
	if (j->succeeded)
		finish(j);
}

static void on_command_output(void *owner, enum guest_stream stream,
			      UNUSED uint64_t seq, struct slice data)
{
	show(owner, stream, data);
}

static void on_command_done(void *owner, const struct err *error)
{
	static const struct resident_stream_ops ops = {
		.on_output = on_layer_output,
		.on_exit = on_exit_seen,
		.on_done = on_exported,
	};
	struct resident_command export = {
		.argv = (char *[]){(char[]){GUEST_SERVICE_EXPORT},
				   (char[]){USTAR_EXPORT_FINAL}, NULL},
		.cwd = "/",
		.timeout_ms = EXPORT_MS,
		.service = true,
	};
	struct job *j = owner;

	if (!judge(j, "the command", error))
		return;
	resident_call_free(j->call);
	j->call = resident_pipe(&j->keeper, &export, &ops, j);
}

/* The keeper has chosen already, so this boots nothing. */
static void announce_runtime(const struct settings *s, const char *runtime)
{
	struct runtime_machine machine = {&s->home, s->firecracker, s->emulate,
					  s->boot_timeout_ms};
	struct err why = {0};

	if (strcmp(runtime, "namespace") == 0 &&
	    runtime_rank(s->runtime != NULL ? s->runtime : "auto") == 0)
		runtime_strongest(&machine, &why);
	log_say("steps run on the %s runtime%s%s", runtime,
		why.text[0] != '\0' ? ", which shares this machine's kernel: "
				    : "",
		why.text);
}

static void on_running(void *owner, const struct resident_status *s)
{
	static const struct resident_stream_ops ops = {
		.on_output = on_command_output,
		.on_exit = on_exit_seen,
		.on_done = on_command_done,
	};
	struct job *j = owner;
	struct resident_command command = j->step->command;

	if (j->step->announce) {
		announce_runtime(&j->step->model->settings, s->runtime);
		for (struct slice rest = slice_str(s->caveats); rest.len > 0;) {
			struct slice line = slice_cut(&rest, '\n');

			log_say("warning: %.*s", SLICE_FMT(line));
		}
	}
	command.timeout_ms = j->step->model->settings.timeout_ms;
	j->call = resident_pipe(&j->keeper, &command, &ops, j);
}

static void on_end(void *owner, const struct resident_status *s)
{
	struct job *j = owner;

	show_rest(j);
	if (!j->succeeded && (!j->failed || j->lost))
		*j->e = s->cause;
	if (!j->succeeded && s->out_of_memory)
		err_prefix(j->e, "the sandbox ran out of memory");
	if (s->cause.sys == EOWNERDEAD)
		resident_sweep(j->keeper.home, j->keeper.id);
	loop_stop(j->keeper.loop);
}

/* A sparse file takes no room inside, and all of its size in a layer. */
static uint64_t export_limit(const struct draft *draft,
			     const struct settings *s)
{
	uint64_t most = draft_allowance(draft, UINT64_MAX).max_bytes;

	if (s->disk_bytes == 0 || s->disk_bytes > most)
		return most;
	return MIN(most, s->disk_bytes + MAX(s->disk_bytes / 8, HEADERS_MIN));
}

static int on_record(void *summary, const struct audit_record *r,
		     UNUSED struct err *e)
{
	audit_summary_add(summary, r);
	return 0;
}

/* As `run` does. A sandbox that never started has no log. */
static void summarise(const struct resident *keeper)
{
	AUTO(folder_close) struct folder folder = {.fd = -1};
	struct audit_summary *summary = audit_summary_new();
	struct err ignored;

	if (folder_find(keeper->home, keeper->id, &folder, &ignored) == 0 &&
	    audit_log_read(folder.fd, on_record, summary, &ignored) == 0)
		audit_summary_print(summary);
	audit_summary_free(summary);
}

static int describe(const struct sandbox_step *step, struct draft *draft,
		    struct spec *spec, struct err *e)
{
	spec->policy = step->model->policy;
	spec->upstream_roots = step->model->upstream_roots;
	spec->tenant = draft_tenant(draft);
	spec->resident = spec->lifeline = true;
	if (spec_inherit(spec, &step->model->settings, e) < 0 ||
	    spec_set(spec, "template", step->root->digest, e) < 0 ||
	    spec_set(spec, "user", "root", e) < 0)
		return -1;
	return folder_new_id(spec->id, e);
}

int sandbox_run_step(struct draft *draft, const struct sandbox_step *step,
		     char layer[static DIGEST_SIZE], struct err *e)
{
	static const struct resident_watch_ops ops = {on_running, on_end};
	AUTO(spec_fini) struct spec spec = {0};
	AUTO(job_fini)
	struct job j = {
		.step = step,
		.keeper = {loop_new(), draft_home(draft)->fd, spec.id},
		.lines = {buf_new(LINE_LEN_MAX), buf_new(LINE_LEN_MAX)},
		.most = export_limit(draft, &step->model->settings),
		.e = e,
	};
	struct resident_launch launch;

	spec_init(&spec);
	if (describe(step, draft, &spec, e) < 0 ||
	    blob_begin(draft, &j.blob, e) < 0 ||
	    resident_start(j.keeper.home, &spec, &launch, e) < 0)
		return -1;
	j.watch = resident_watch(&j.keeper, &launch, &ops, &j);
	loop_run(j.keeper.loop);
	summarise(&j.keeper);
	if (!j.succeeded)
		return -1;
	layer[0] = '\0';
	return j.exported == USTAR_EMPTY_SIZE
		       ? 0
		       : blob_finish(j.blob, NULL, layer, e);
}
