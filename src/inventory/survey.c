#include "inventory/survey.h"

#include <limits.h>
#include <unistd.h>

#include "base/log.h"
#include "base/mem.h"
#include "inventory/pairs.h"
#include "inventory/scan.h"
#include "inventory/walk.h"

#define HOME_DEPTH 4
#define INCLUDES_MAX 64

struct survey {
	struct findings *out;
	const char *home, *state_folder; /* the first may be NULL */
	unsigned includes;
};

static bool is_known(const struct survey *s, const char *file)
{
	for (const struct finding *f = s->out->first; f != NULL; f = f->next)
		if (strcmp(f->file, file) == 0)
			return true;
	return false;
}

/* The file that a setting of git's leads to, for the caller to free; or NULL.
 */
static char *file_named(const struct survey *s, const char *config,
			const struct pair *p)
{
	struct slice path = p->value;

	if (slice_starts_nocase(p->section, S("credential")) &&
	    slice_starts(path, S("store --file")))
		path = slice_trim(slice_skip(path, strlen("store --file=")));
	else if (!slice_starts_nocase(p->section, S("include")))
		return NULL;
	if (p->commented)
		return NULL;
	if (slice_starts(path, S("/")))
		return slice_dup(path);
	if (slice_starts(path, S("~/")) && s->home != NULL)
		return xasprintf("%s%.*s", s->home,
				 SLICE_FMT(slice_skip(path, 1)));
	return xasprintf("%.*s%.*s", (int)(basename(config) - config), config,
			 SLICE_FMT(path));
}

/* NOLINTNEXTLINE(misc-no-recursion): at most INCLUDES_MAX times */
static void on_file(void *arg, const char *path, enum format format)
{
	AUTO(buf_fini) struct buf text = buf_new_wiped(FORMAT_TEXT_MAX);
	AUTO(arena_fini) struct arena arena = {0};
	AUTO(freep) char *file = realpath(path, NULL);
	struct survey *s = arg;

	if (file == NULL || is_known(s, file) || strcmp(file, "/dev/null") == 0)
		return;
	scan_file(file, format, &text, s->out);
	if (format != FORMAT_GIT)
		return;
	for (const struct pair *p = pairs_of_lines(buf_slice(&text), &arena);
	     p != NULL && s->includes < INCLUDES_MAX; p = p->next) {
		AUTO(freep) char *other = file_named(s, file, p);

		if (other != NULL) {
			s->includes++;
			on_file(s, other, FORMAT_GIT);
		}
	}
}

static void search(struct survey *s, const char *root, unsigned max_depth)
{
	struct walk w = {
		.effort = WALK_EFFORT_WHOLE,
		.max_depth = max_depth,
		.follows = max_depth > 0,
		.enters_git = true,
		.avoided = s->state_folder,
		.visit = on_file,
		.arg = s,
		.fallback = max_depth > 0 ? FORMAT_CONFIG : FORMAT_NONE,
	};

	walk_tree(&w, root);
	if (w.stopped_at > 0)
		log_say("warning: some folders in %s could not be searched",
			root);
}

static void search_home(struct survey *s)
{
	static const char *const places[] = {
		".env",
		".envrc",
		".bashrc",
		".bash_profile",
		".profile",
		".zshrc",
		".zshenv",
		".netrc",
		".gitconfig",
		".git-credentials",
		".aws",
		".config",
		".ssh",
		".npmrc",
		".pypirc",
		".pgpass",
		".my.cnf",
		".vault-token",
		".kube/config",
		".docker/config.json",
		".codex/auth.json",
		".claude/.credentials.json",
		".cargo/credentials.toml",
	};

	for (size_t i = 0; s->home != NULL && i < ARRAY_LEN(places); i++) {
		AUTO(freep) char *path = xasprintf("%s/%s", s->home, places[i]);

		search(s, path, HOME_DEPTH);
	}
}

/* Where variables have moved the usual files to. */
static void search_moved(struct survey *s)
{
	static const struct {
		const char *variable;
		enum format format;
	} files[] = {
		{"NETRC", FORMAT_NETRC},
		{"GIT_CONFIG_GLOBAL", FORMAT_GIT},
		{"AWS_SHARED_CREDENTIALS_FILE", FORMAT_SETTINGS},
		{"GOOGLE_APPLICATION_CREDENTIALS", FORMAT_SETTINGS},
	};
	const char *config = getenv("XDG_CONFIG_HOME");
	const char *system = getenv("GIT_CONFIG_SYSTEM");

	if (config != NULL && config[0] == '/') {
		AUTO(freep) char *git = xasprintf("%s/git/config", config);

		on_file(s, git, FORMAT_GIT);
		search(s, config, HOME_DEPTH);
	}
	for (size_t i = 0; i < ARRAY_LEN(files); i++) {
		const char *path = getenv(files[i].variable);

		if (path != NULL)
			on_file(s, path, files[i].format);
	}
	if (getenv("GIT_CONFIG_NOSYSTEM") == NULL)
		on_file(s, system != NULL ? system : "/etc/gitconfig",
			FORMAT_GIT);
}

void survey(const char *folder, const char *state_folder, struct findings *out)
{
	const char *given = getenv("HOME");
	AUTO(freep) char *home = given != NULL ? realpath(given, NULL) : NULL;
	struct survey s = {out, home, state_folder};

	search(&s, folder, 0);
	scan_environment(environ, out);
	search_home(&s);
	search_moved(&s);
	if (out->overflowed)
		log_say("warning: secrets after the first %d are left out",
			FINDINGS_MAX);
}
