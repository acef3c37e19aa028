/* airlock sandbox exec and shell */
#include <inttypes.h>

#include "base/mem.h"
#include "base/units.h"
#include "client/attach.h"
#include "client/commands.h"
#include "client/sandboxes.h"
#include "sandbox/spec.h"

#define BEST_SHELL "command -v bash >/dev/null && exec bash -l; exec sh -l"

/* clang-format off */
#define OPTIONS_COMMAND \
	{"env", "K=V", "Set a variable; none is inherited", .repeatable = true, \
	 .letter = 'e'}, \
	{"workdir", "DIR", "The working folder inside"}, \
	{"user", "USER", "Run as user (the default) or root"}, \
	{"timeout", "TIME", "Kill the command after this long, such as 30s"}
/* clang-format on */

static int describe(json_t *body, const struct cli_args *args,
		    const char *const *words, struct err *e)
{
	const char *timeout = cli_value(args, "timeout");
	json_t *argv = json_array(), *word = NULL;
	uint64_t ms = 0;

	json_object_set_new(body, "command", argv);
	for (; *words != NULL; words++) {
		if (text_new(slice_str(*words), "the command", &word, e) < 0)
			return -1;
		json_array_append_new(argv, word);
	}
	if (timeout != NULL && units_duration(slice_str(timeout), &ms, e) < 0)
		return err_wrap(e, "--timeout");
	if (ms > 0)
		json_object_set_new(body, "timeout",
				    json_sprintf("%" PRIu64 ".%03" PRIu64 "s",
						 ms / 1000, ms % 1000));
	if (text_set(body, "cwd", cli_value(args, "workdir"), e) < 0 ||
	    text_set(body, "user", cli_value(args, "user"), e) < 0)
		return -1;
	return pairs_set(body, "env", args, "env", e);
}

static int run(const struct cli_args *args, json_t *body,
	       struct attach_options options, struct err *e)
{
	AUTO(api_close) struct api api = {0};
	AUTO(freep) char *sandbox = NULL;

	if (api_open(&api, args, e) < 0 ||
	    sandbox_find(&api, args->operands.items[0], &sandbox, e) < 0)
		return -1;
	options.sandbox = sandbox;
	options.signals = true;
	json_object_set_new(body, "stdin", json_boolean(options.input));
	return attach_new(&api, body, options, e);
}

static int exec(const struct cli_args *args, struct err *e)
{
	const char *const *words = args->operands.items + 1;
	json_auto_t *body = json_object();
	struct attach_options options = {
		.json = cli_flag(args, "json"),
		.detach = cli_flag(args, "detach"),
	};

	options.input = !options.detach && !cli_flag(args, "no-stdin");
	if (describe(body, args, words, e) < 0)
		return -1;
	return run(args, body, options, e);
}

/* Unless --env has named another. */
static int pass_terminal_name(json_t *body, struct err *e)
{
	if (json_object_get(body, "env") == NULL)
		json_object_set_new(body, "env", json_object());

	json_t *env = json_object_get(body, "env");
	if (json_object_get(env, "TERM") != NULL)
		return 0;
	return text_set(env, "TERM", getenv("TERM"), e);
}

static int shell(const struct cli_args *args, struct err *e)
{
	static const char *const usual[] = {"/bin/sh", "-c", BEST_SHELL, NULL};
	const char *const *words = args->operands.items + 1;
	struct winsize size = attach_window();
	json_auto_t *body = json_pack("{s{si si}}", "pty", "cols", size.ws_col,
				      "rows", size.ws_row);

	if (describe(body, args, words[0] != NULL ? words : usual, e) < 0 ||
	    pass_terminal_name(body, e) < 0)
		return -1;
	return run(args, body,
		   (struct attach_options){.input = true, .terminal = true}, e);
}

const struct cli_command sandbox_exec_command = {
	.name = "sandbox exec",
	.operands = "SANDBOX -- CMD [ARG...]",
	.summary = "Run a command in a sandbox",
	.details =
		"Standard input, output and error, and signals that end a program, are passed\n"
		"on. SANDBOX is an id, the end of one, or a name.\n"
		"\n"
		"The exit status is the command's (128+n for signal n), or 124 at the timeout,\n"
		"125 if airlock failed, 126 if CMD cannot be executed, 127 if it is not found.",
	.options =
		(const struct cli_option[]){
			OPTIONS_COMMAND,
			{"no-stdin", NULL, "Leave standard input unread",
			 .letter = 'n'},
			{"detach", NULL,
			 "Print the command's id for `logs`, and leave it running",
			 .letter = 'd'},
			OPTION_JSON("each event"),
			OPTIONS_SERVER,
			{0},
		},
	.min_operands = 2,
	.max_operands = CLI_UNLIMITED,
	.failure_status = STATUS_FAILED,
	.run = exec,
};

const struct cli_command sandbox_shell_command = {
	.name = "sandbox shell",
	.operands = "SANDBOX [-- CMD [ARG...]]",
	.summary = "Open a terminal in a sandbox",
	.details =
		"It runs CMD, or else bash, or else sh. The exit status is as for `exec`.",
	.options = (const struct cli_option[]){OPTIONS_COMMAND,
					       OPTIONS_SERVER,
					       {0}},
	.min_operands = 1,
	.max_operands = CLI_UNLIMITED,
	.failure_status = STATUS_FAILED,
	.run = shell,
};
