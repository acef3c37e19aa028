#include "server/tasks/language.h"

#include "base/text.h"
#include "server/tasks/runners.h"
#include "server/values.h"

static void put_json_input(struct buf *out, const struct task_source *source)
{
	buf_str(out, "{\"code\":");
	text_json(out, slice_str(source->code));
	buf_str(out, ",\"entrypoint\":");
	text_json(out, slice_str(source->entrypoint));
	buf_str(out, ",\"args\":");
	json_put(out, source->args);
	buf_str(out, "}");
}

/* Between single quotes, only a single quote means anything. */
static void put_assignment(struct buf *out, const char *name,
			   struct slice value)
{
	buf_printf(out, "%s='", name);
	while (slice_has(value, '\'')) {
		buf_put(out, slice_cut(&value, '\''));
		buf_str(out, "'\\''");
	}
	buf_put(out, value);
	buf_str(out, "'\n");
}

static void put_shell_input(struct buf *out, const struct task_source *source)
{
	AUTO(buf_fini) struct buf args = buf_new(out->cap);

	json_put(&args, source->args);
	out->bad |= args.bad;
	put_assignment(out, "args", buf_slice(&args));
	put_assignment(out, "airlock_code", slice_str(source->code));
	put_assignment(out, "airlock_entrypoint",
		       slice_str(source->entrypoint));
	put_assignment(out, "airlock_output_path", S(TASK_OUTPUT_PATH));
	buf_str(out, RUNNER_SH);
}

static const char *const python[] = {
	"python3", "-u", "-Xutf8", "-c", RUNNER_PY, TASK_OUTPUT_PATH, NULL,
};
static const char *const javascript[] = {
	"node", "-e", RUNNER_JS, TASK_OUTPUT_PATH, NULL,
};
static const char *const shell[] = {
	"sh",
	"-c",
	"command -v bash >/dev/null && exec bash -s; exec sh -s",
	NULL,
};

const char *const language_names[] = {"python", "javascript", "shell", NULL};
const struct language languages[] = {
	{python, put_json_input, .outputs_json = true},
	{javascript, put_json_input, .outputs_json = true},
	{shell, put_shell_input},
};
