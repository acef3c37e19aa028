#include "cli/workspace_options.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "runtime/path.h"
#include "runtime/program.h"
#include "sandbox/install.h"

#define IDENTITY_MAX (4 * KIB)

static int read_folder(struct slice text, struct spec *spec, struct err *e)
{
	static const char *const endings[] = {
		[WORKSPACE_WRITE_BACK] = ":rw",
		[WORKSPACE_READ_ONLY] = ":ro",
		[WORKSPACE_DISCARD] = ":discard",
	};
	char real[PATH_MAX];
	struct stat st;

	for (unsigned i = 0; i < ARRAY_LEN(endings); i++) {
		if (slice_ends(text, slice_str(endings[i]))) {
			spec->workspace.mode = i;
			text.len -= strlen(endings[i]);
			break;
		}
	}

	const char *given = arena_str(&spec->arena, text);
	if (realpath(given, real) == NULL || stat(real, &st) < 0)
		return err_sys(e, "%s", given);
	if (!S_ISDIR(st.st_mode))
		return err_set(e, ERR_INVALID, "%s is not a folder", given);
	spec->workspace.path = arena_str(&spec->arena, slice_str(real));
	return 0;
}

/* One that could match nothing would hide nothing, in silence. */
static int read_glob(const char *given, struct spec *spec, struct err *e)
{
	const char *below = path_below(given, spec->workspace.path);
	AUTO(freep)
	char *rooted = xasprintf("/%s", below != NULL ? below : given);
	char normal[PATH_MAX];

	if (!path_normalise(rooted, normal) || normal[1] == '\0')
		return err_set(
			e, ERR_INVALID,
			"--hide: give a pattern within the workspace, such as .env, '*.pem' or config/secrets");

	const char *slash = strchr(given, '/');
	bool anchored = slash == given || (slash != NULL && slash[1] != '\0');
	AUTO(freep)
	char *glob = anchored ? xstrdup(normal + 1) : xasprintf("**%s", normal);
	strings_add(&spec->workspace.globs, &spec->arena, slice_str(glob));
	return 0;
}

/*
 * With a virtual environment active, an earlier run could have put there the
 * git or the VMM that we are about to run outside.
 */
static void drop_from_path(struct spec *spec)
{
	struct slice rest = slice_str(getenv("PATH"));
	AUTO(buf_fini) struct buf kept = buf_new(rest.len + 1);
	struct strings workspace = {0};

	if (rest.len == 0)
		return;
	strings_add(&workspace, &spec->arena, slice_str(spec->workspace.path));
	while (rest.len > 0) {
		const char *folder =
			arena_str(&spec->arena, slice_cut(&rest, ':'));

		if (folder[0] != '/' || install_is_within(folder, &workspace))
			continue;
		buf_str(&kept, buf_len(&kept) > 0 ? ":" : "");
		buf_str(&kept, folder);
	}
	REQUIRE(setenv("PATH", arena_str(&spec->arena, buf_slice(&kept)), 1) ==
		0);
}

/* Where git may read settings for every repository. See git-config(1). */
static void list_git_configs(struct spec *spec)
{
	static const struct {
		const char *variable, *rest;
	} places[] = {
		{"GIT_CONFIG_SYSTEM", ""},
		{"GIT_CONFIG_GLOBAL", ""},
		{"XDG_CONFIG_HOME", "git/config"},
		{"HOME", ".config/git/config"},
		{"HOME", ".gitconfig"},
	};
	struct workspace_terms *t = &spec->workspace;

	t->user_home = getenv("HOME");
	strings_add(&t->git_configs, &spec->arena, S("/etc/gitconfig"));
	for (size_t i = 0; i < ARRAY_LEN(places); i++) {
		const char *value = getenv(places[i].variable);

		if (value == NULL || value[0] != '/')
			continue;
		AUTO(freep) char *path = path_join(value, places[i].rest);
		strings_add(&t->git_configs, &spec->arena, slice_str(path));
	}
}

/*
 * Only git knows which of its conditional includes apply. It answers with
 * KEY, a line feed, VALUE and a NUL for each. Without git there is no answer.
 */
static void ask_identity(const char *folder, struct buf *out)
{
	const char *const argv[] = {"git",
				    "-C",
				    folder,
				    "config",
				    "-z",
				    "--get-regexp",
				    "^user\\.(name|email)$",
				    NULL};
	posix_spawn_file_actions_t plan;
	char git[PATH_MAX];
	struct err ignored;
	int ends[2];
	pid_t pid = -1;

	if (!program_find("git", git) || pipe2(ends, O_CLOEXEC) < 0)
		return;
	REQUIRE(posix_spawn_file_actions_init(&plan) == 0);
	bool started = posix_spawn_file_actions_adddup2(&plan, ends[1],
							STDOUT_FILENO) == 0 &&
		       posix_spawn(&pid, git, &plan, NULL, (char *const *)argv,
				   environ) == 0;
	posix_spawn_file_actions_destroy(&plan);
	closep(&ends[1]);
	if (fd_read_all(ends[0], out, &ignored) < 0)
		buf_clear(out);
	closep(&ends[0]);
	if (started)
		waitpid(pid, NULL, 0);
}

/*
 * In the form of `git -c`, which leaves GIT_CONFIG_COUNT free for presets and
 * for the operator.
 */
static void pass_git_settings(struct spec *spec)
{
	AUTO(buf_fini) struct buf found = buf_new(IDENTITY_MAX);
	AUTO(buf_fini) struct buf text = buf_new(8 * IDENTITY_MAX);

	ask_identity(spec->workspace.path, &found);
	buf_str(&text, "GIT_CONFIG_PARAMETERS='safe.directory=*'");
	for (struct slice rest = buf_slice(&found); rest.len > 0;) {
		struct slice value = slice_cut(&rest, '\0');
		struct slice key = slice_cut(&value, '\n');

		buf_printf(&text, " '%.*s=", SLICE_FMT(key));
		for (size_t i = 0; i < value.len; i++)
			if (value.ptr[i] == '\'')
				buf_str(&text, "'\\''");
			else
				buf_u8(&text, value.ptr[i]);
		buf_u8(&text, '\'');
	}
	strings_add(&spec->env, &spec->arena, buf_slice(&text));
}

int workspace_from_options(const struct cli_args *args, struct spec *spec,
			   struct err *e)
{
	const char *folder = cli_value(args, "workspace");
	struct cli_list globs = cli_values(args, "hide");

	if (folder == NULL && globs.count > 0)
		return err_set(e, ERR_INVALID, "--hide needs --workspace");
	if (folder == NULL)
		return 0;
	if (read_folder(slice_str(folder), spec, e) < 0)
		return err_wrap(e, "--workspace");
	for (size_t i = 0; i < globs.count; i++)
		if (read_glob(globs.items[i], spec, e) < 0)
			return -1;
	spec->workdir = RUNTIME_WORKSPACE;
	drop_from_path(spec);
	list_git_configs(spec);
	pass_git_settings(spec);
	return 0;
}
