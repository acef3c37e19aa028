#include "cli/run_screen.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "command/suspect.h"
#include "wire/screen.h"

static void warn_of_variable(const char *pair)
{
	struct slice value = slice_str(pair), key = slice_cut(&value, '=');
	struct url_login login;

	if (!suspect_pair(key, value, SUSPECT_VARIABLES) &&
	    !suspect_url(value, &login))
		return;

	const char *preset = suspect_preset(key, value, S(""));

	if (preset != NULL)
		log_say("warning: --env %.*s seems to put a secret in the sandbox; store it with `airlock secret set %s`, and use --with %s",
			SLICE_FMT(key), preset, preset);
	else
		log_say("warning: --env %.*s seems to put a secret in the sandbox; store it with `airlock secret set`, and let a credential rule send it",
			SLICE_FMT(key));
}

static void add_pair(struct strings *argv, struct spec *spec, const char *word,
		     const char *value)
{
	strings_add(argv, &spec->arena, slice_str(word));
	strings_add(argv, &spec->arena, slice_str(value));
}

static int ask_inventory(const struct strings *argv, struct buf *answer,
			 struct err *e)
{
	struct child child;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return err_sys(e, "make a pipe");

	AUTO(closep) int from = ends[0];
	AUTO(closep) int to = ends[1];
	const int fds[] = {SPAWN_NULL, to, STDERR_FILENO};

	if (spawn(argv->items, fds, ARRAY_LEN(fds), &child, e) < 0)
		return -1;
	closep(&to);

	int result = fd_read_all(from, answer, e);

	closep(&from);
	if (child_reap(&child) != 0 && result == 0)
		return err_set(e, ERR_FAILED, SCREEN_PROGRAM " failed");
	return result;
}

static int obey(struct slice answer, struct spec *spec, struct err *e)
{
	struct reader r = rd_new(answer);

	while (rd_more(&r)) {
		uint8_t order = rd_u8(&r);
		AUTO(freep) char *path = slice_dup(rd_str16(&r));
		struct slice content = rd_str32(&r);

		if (order == SCREEN_REPLACE)
			workspace_replace(&spec->workspace, &spec->arena, path,
					  content);
		else if (order == SCREEN_REPOSITORY)
			strings_add(&spec->workspace.repositories, &spec->arena,
				    slice_str(path));
		else
			workspace_hide(&spec->workspace, &spec->arena, path);
	}
	return rd_done(&r) ? 0 : err_set(e, ERR_INVALID, "a malformed answer");
}

static int screen(const struct cli_args *args, struct cli_list globs,
		  bool whole, struct spec *spec, struct err *e)
{
	struct cli_list env = cli_values(args, "env");
	const char *workspace = spec->workspace.path;
	AUTO(buf_fini) struct buf answer = buf_new(SCREEN_ANSWER_MAX);
	struct strings argv = {0};

	for (size_t i = 0; i < env.count; i++)
		warn_of_variable(env.items[i]);
	if (workspace == NULL && spec->nmounts == 0)
		return 0;
	strings_add(&argv, &spec->arena, S(SCREEN_PROGRAM));
	add_pair(&argv, spec, SCREEN_FLAG, spec->settings.home.path);
	for (size_t i = 0; i < spec->nmounts; i++)
		add_pair(&argv, spec, SCREEN_MOUNT, spec->mounts[i].source);
	for (size_t i = 0; i < globs.count; i++)
		add_pair(&argv, spec, SCREEN_UNMASK, globs.items[i]);
	if (workspace != NULL)
		add_pair(&argv, spec,
			 whole ? SCREEN_WORKSPACE_WHOLE : SCREEN_WORKSPACE,
			 workspace);
	if (ask_inventory(&argv, &answer, e) < 0 ||
	    obey(buf_slice(&answer), spec, e) < 0)
		return err_wrap(e, "look for secrets");
	return 0;
}

int run_screen(const struct cli_args *args, struct spec *spec, struct err *e)
{
	struct cli_list globs = cli_values(args, "unmask");
	bool whole = cli_flag(args, "mask-all");

	if (spec->workspace.path == NULL && (whole || globs.count > 0))
		return err_set(e, ERR_INVALID,
			       "--mask-all and --unmask need --workspace");
	return screen(args, globs, whole, spec, e);
}

int run_warn_of_secrets(const struct cli_args *args, struct spec *spec,
			struct err *e)
{
	return screen(args, (struct cli_list){0}, false, spec, e);
}
