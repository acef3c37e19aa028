#include "workspace/survey.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "runtime/path.h"
#include "workspace/git_config.h"
#include "workspace/glob.h"

#define LINKS_MAX 40
#define INCLUDES_MAX 10 /* deep, as in git */
#define FILES_MAX 100000
#define LOG_MAX (64 * MIB)

/* A file of settings, as it is read. */
struct reading {
	struct survey *survey;
	const char *path;
	const char *work_tree; /* NULL in the user's own */
	const char *git_dir;
	unsigned depth;
};

/* What an absolute path is called here. Nothing has the empty name. */
static const char *here(const struct survey *s, const char *path)
{
	const char *below = path_below(path, s->terms->path);

	if (!s->jailed)
		return path;
	if (below == NULL)
		return "";
	return below[0] != '\0' ? below - 1 : "/";
}

static void note_guarded(struct survey *s, const char *path)
{
	const char *below = path_below(path, s->terms->path);

	if (below != NULL)
		strings_add(&s->guarded, s->arena, slice_str(below));
}

/* As realpath(3), for what need not exist. May guard each link on the way. */
static const char *resolve(struct survey *s, const char *from, const char *path,
			   bool guarding)
{
	AUTO(freep)
	char *todo = xasprintf("%s/%s", path[0] == '/' ? "" : from, path);
	AUTO(freep) char *done = xstrdup("");
	unsigned links = 0;

	for (char *rest = todo; rest != NULL;) {
		const char *name = strsep(&rest, "/");
		char target[PATH_MAX] = "";

		if (strcmp(name, "..") == 0 && done[0] != '\0')
			*strrchr(done, '/') = '\0';
		if (strspn(name, ".") == strlen(name) && strlen(name) <= 2)
			continue;

		AUTO(freep) char *next = xasprintf("%s/%s", done, name);
		if (links == LINKS_MAX ||
		    readlink(here(s, next), target, sizeof(target) - 1) < 0) {
			free(done);
			done = TAKE(next);
			continue;
		}
		links++;
		if (guarding)
			note_guarded(s, next);
		if (target[0] == '/')
			done[0] = '\0';
		rest = xasprintf("%s/%s", target, rest != NULL ? rest : "");
		free(todo);
		todo = rest;
	}
	return arena_str(s->arena, slice_str(done[0] != '\0' ? done : "/"));
}

static const char *guard(struct survey *s, const char *from, const char *path)
{
	const char *real = resolve(s, from, path, true);

	note_guarded(s, real);
	return real;
}

static const char *parent_of(struct survey *s, const char *path)
{
	return resolve(s, path, "..", false);
}

static void guard_hooks(struct survey *s, const char *from, const char *path)
{
	const char *folder = guard(s, from, path);
	AUTO(closedirp) DIR *list = dir_list(AT_FDCWD, here(s, folder));

	/* Husky's hooks only run those of the folder above. */
	if (slice_ends(slice_str(folder), S("/_")))
		note_guarded(s, parent_of(s, folder));
	for (const struct dirent *d; list != NULL && (d = readdir(list));)
		if (d->d_type == DT_LNK || d->d_type == DT_UNKNOWN)
			guard(s, folder, d->d_name);
}

static bool exists(const struct survey *s, const char *folder, const char *name)
{
	AUTO(freep) char *path = path_join(folder, name);
	struct stat st;

	return lstat(here(s, path), &st) == 0;
}

static bool read_small(struct survey *s, const char *path, struct buf *out)
{
	struct err ignored;
	struct stat st;

	if (s->budget == 0 || stat(here(s, path), &st) < 0 ||
	    !S_ISREG(st.st_mode))
		return false;
	s->budget--;
	return file_read(AT_FDCWD, here(s, path), out, &ignored) == 0;
}

static const char *expand(struct survey *s, struct slice path)
{
	struct slice home = slice_str(s->terms->user_home);

	if (slice_starts(path, S("~/")))
		path = arena_join(s->arena, home, slice_skip(path, 1));
	return arena_str(s->arena, path);
}

static void hide(struct survey *s, const char *from, struct slice path)
{
	workspace_hide(s->terms, s->arena,
		       resolve(s, from, expand(s, path), false));
}

/* Git on the host may write the file's next version there, at any time. */
static void hide_lock(struct survey *s, const char *from, struct slice path)
{
	const char *real = resolve(s, from, expand(s, path), false);
	AUTO(freep) char *lock = xasprintf("%s.lock", real);

	workspace_hide(s->terms, s->arena, lock);
}

static void hide_with_lock(struct survey *s, const char *from,
			   struct slice path)
{
	hide(s, from, path);
	hide_lock(s, from, path);
}

/* As in "store --file=PATH" or "store --file PATH". */
static void hide_store(struct survey *s, const char *from, const char *helper)
{
	const char *option = strstr(helper, "--file");

	if (option == NULL)
		return;
	option += strlen("--file");
	option += strspn(option, "= ");

	bool quoted = *option == '"' || *option == '\'';
	struct slice rest = slice_str(option + quoted);
	hide_with_lock(s, from,
		       slice_cut(&rest, quoted ? (uint8_t)*option : ' '));
}

static void note_hooks(struct survey *s, const char *relative)
{
	AUTO(freep) char *rooted = xasprintf("/%s", relative);
	char normal[PATH_MAX];

	strings_add(&s->hooks, s->arena,
		    slice_str(path_normalise(rooted, normal) ? normal + 1
							     : relative));
}

static void read_config(struct reading r, bool is_the_main);

static bool is(const struct git_setting *g, const char *section,
	       const char *key)
{
	return strcmp(g->section, section) == 0 && strcmp(g->key, key) == 0;
}

static void on_work_tree(void *arg, const struct git_setting *g)
{
	struct reading *r = arg;

	if (is(g, "core", "worktree") && g->value != NULL)
		r->work_tree = resolve(r->survey, r->git_dir, g->value, false);
}

/* Those that git runs unasked, as in `git status` or `git diff`. */
static bool is_command(const struct git_setting *g)
{
	static const char *const commands[][2] = {
		{"core", "askpass"},	{"core", "editor"},
		{"core", "fsmonitor"},	{"core", "pager"},
		{"core", "sshcommand"}, {"credential", "helper"},
		{"diff", "command"},	{"diff", "external"},
		{"diff", "textconv"},	{"filter", "clean"},
		{"filter", "process"},	{"filter", "smudge"},
		{"gpg", "program"},	{"hook", "command"},
		{"merge", "driver"},	{"sequence", "editor"},
	};

	for (size_t i = 0; i < ARRAY_LEN(commands); i++)
		if (is(g, commands[i][0], commands[i][1]))
			return true;
	return false;
}

/* Each word that names a file, without a shell's help. */
static void guard_command(struct survey *s, const char *from, const char *line)
{
	AUTO(freep) char *words = xstrdup(line);

	for (char *rest = words; rest != NULL;) {
		const char *word =
			expand(s, slice_str(strsep(&rest, " \t\n\"'!;&|()<")));
		struct stat st;

		if (stat(here(s, resolve(s, from, word, false)), &st) == 0 &&
		    S_ISREG(st.st_mode))
			guard(s, from, word);
	}
}

/* Every include counts, whatever its condition. */
static void on_setting(void *arg, const struct git_setting *g)
{
	const struct reading *r = arg;
	struct survey *s = r->survey;
	const char *from = r->work_tree != NULL ? r->work_tree : s->terms->path;

	if (g->value == NULL || g->value[0] == '\0')
		return;

	const char *path = expand(s, slice_str(g->value));
	if (is_command(g))
		guard_command(s, from, g->value);
	if (is(g, "core", "hookspath")) {
		if (r->work_tree == NULL && path[0] != '/')
			note_hooks(s, path);
		else
			guard_hooks(s, from, path);
	} else if (is(g, "core", "fsmonitor") && strchr(path, '/') != NULL) {
		guard(s, from, path);
	} else if (is(g, "include", "path") || is(g, "includeif", "path")) {
		struct reading inner = *r;

		inner.path = guard(s, parent_of(s, r->path), path);
		if (++inner.depth <= INCLUDES_MAX)
			read_config(inner, false);
	} else if (is(g, "credential", "helper")) {
		hide_store(s, from, g->value);
	} else if (is(g, "http", "cookiefile") || is(g, "http", "sslkey")) {
		hide(s, from, slice_str(g->value));
	}
}

/* An included file may be tracked, and is left as it is unless it has to go. */
static void read_config(struct reading r, bool is_the_main)
{
	struct survey *s = r.survey;
	AUTO(buf_fini) struct buf text = buf_new_wiped(GIT_CONFIG_MAX);
	AUTO(buf_fini) struct buf clean = buf_new(GIT_CONFIG_MAX);

	hide_lock(s, "/", slice_str(r.path));
	if (!read_small(s, r.path, &text)) {
		hide(s, "/", slice_str(r.path));
		return;
	}
	if (is_the_main)
		git_config_each(buf_slice(&text), on_work_tree, &r);
	git_config_each(buf_slice(&text), on_setting, &r);
	for (size_t i = 0; is_the_main && i < s->hooks.n; i++)
		guard_hooks(s, r.work_tree, s->hooks.items[i]);
	if (git_config_clean(buf_slice(&text), &clean) || is_the_main)
		workspace_replace(s->terms, s->arena, r.path,
				  buf_slice(&clean));
}

/* A file that names a folder. Returns `otherwise` if there is none. */
static const char *follow(struct survey *s, const char *folder,
			  const char *name, struct slice prefix,
			  const char *otherwise)
{
	AUTO(buf_fini) struct buf text = buf_new(PATH_MAX);

	if (!read_small(s, resolve(s, folder, name, false), &text) ||
	    !slice_starts(buf_slice(&text), prefix))
		return otherwise;

	AUTO(freep)
	char *path =
		slice_dup(slice_trim(slice_skip(buf_slice(&text), prefix.len)));
	return resolve(s, folder, path, true);
}

/* Editors' copies of the settings, and the usual places for a login. */
static void hide_strays(struct survey *s, const char *git_dir)
{
	AUTO(closedirp) DIR *list = dir_list(AT_FDCWD, here(s, git_dir));

	for (const char *name; (name = dir_next(list)) != NULL;)
		if (strstr(name, "credential") != NULL ||
		    (strstr(name, "config") != NULL &&
		     strcmp(name, "config") != 0 &&
		     strcmp(name, "config.lock") != 0 &&
		     strcmp(name, "config.worktree") != 0))
			hide(s, git_dir, slice_str(name));
}

static bool has_login(struct slice text)
{
	const uint8_t *mark;

	while (text.len > 0 &&
	       (mark = memmem(text.ptr, text.len, "://", 3)) != NULL) {
		size_t at = (size_t)(mark - text.ptr);
		bool is_ssh = slice_ends(slice_head(text, at), S("ssh"));

		text = slice_skip(text, at + strlen("://"));
		for (size_t i = 0; !is_ssh && i < text.len &&
				   !slice_has(S("/ \n"), text.ptr[i]);
		     i++)
			if (text.ptr[i] == '@')
				return true;
	}
	return false;
}

/* A sandbox can crowd a folder, so one that is not searched whole is hidden. */
static bool spend(struct survey *s, const char *folder)
{
	if (s->budget == 0) {
		hide(s, "/", slice_str(folder));
		return false;
	}
	s->budget--;
	return true;
}

/* `git pull URL` writes its arguments to the reflogs. */
/* NOLINTNEXTLINE(misc-no-recursion): each step spends of the budget */
static void hide_logins(struct survey *s, const char *folder, const char *name)
{
	AUTO(freep) char *path = path_join(folder, name);
	AUTO(buf_fini) struct buf text = buf_new_wiped(LOG_MAX);
	AUTO(closedirp) DIR *list = dir_list(AT_FDCWD, here(s, path));

	if (list == NULL && exists(s, folder, name) &&
	    (!read_small(s, path, &text) || has_login(buf_slice(&text))))
		hide(s, "/", slice_str(path));
	for (const char *inner; (inner = dir_next(list)) != NULL;) {
		if (!spend(s, path))
			return;
		hide_logins(s, path, inner);
	}
}

static void survey_git_dir(struct survey *s, const char *git_dir,
			   const char *work_tree);

/* The name of a submodule may have slashes. */
/* NOLINTNEXTLINE(misc-no-recursion): each step spends of the budget */
static void survey_shelf(struct survey *s, const char *folder, const char *name)
{
	AUTO(freep) char *path = path_join(folder, name);
	AUTO(closedirp) DIR *list = dir_list(AT_FDCWD, here(s, path));

	if (list == NULL)
		return;
	if (exists(s, path, "config") || exists(s, path, "commondir")) {
		survey_git_dir(s, path, path);
		return;
	}
	for (const char *inner;
	     (inner = dir_next(list)) != NULL && spend(s, path);)
		survey_shelf(s, path, inner);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void survey_git_dir(struct survey *s, const char *git_dir,
			   const char *work_tree)
{
	const char *common = follow(s, git_dir, "commondir", S(""), git_dir);
	struct reading r = {s, NULL, work_tree, git_dir};

	r.path = guard(s, common, "config");
	read_config(r, true);
	r.path = guard(s, git_dir, "config.worktree");
	read_config(r, true);
	guard_hooks(s, common, "hooks");
	hide_strays(s, git_dir);
	survey_shelf(s, git_dir, "modules");
	survey_shelf(s, git_dir, "worktrees");
	if (s->masking && path_below(git_dir, s->terms->path) != NULL) {
		hide_logins(s, git_dir, "logs/HEAD");
		hide_logins(s, git_dir, "logs/refs");
	}
}

static void survey_work_tree(struct survey *s, const char *folder)
{
	s->budget = FILES_MAX;
	survey_git_dir(s,
		       follow(s, folder, ".git", S("gitdir:"),
			      resolve(s, folder, ".git", true)),
		       folder);
	hide_with_lock(s, folder, S(".git-credentials"));
}

void survey_checkout(struct survey *s, const char *relative)
{
	AUTO(freep) char *folder = path_join(s->terms->path, relative);

	survey_work_tree(s, folder);
}

static void survey_above(struct survey *s)
{
	for (const char *folder = s->terms->path; strcmp(folder, "/") != 0;) {
		folder = parent_of(s, folder);
		if (exists(s, folder, ".git"))
			survey_work_tree(s, folder);
	}
}

static bool is_folder(DIR *list, const struct dirent *d)
{
	struct stat st;

	if (d->d_type != DT_UNKNOWN)
		return d->d_type == DT_DIR;
	return fstatat(dirfd(list), d->d_name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
	       S_ISDIR(st.st_mode);
}

static void survey_folder(struct survey *s, const char *folder)
{
	if (exists(s, folder, ".git"))
		survey_work_tree(s, folder);
	s->budget = FILES_MAX;
	if (exists(s, folder, "HEAD") && exists(s, folder, "config"))
		survey_git_dir(s, folder, folder);
}

struct search {
	struct strings queue;
	struct strings *matches;
};

static void search_folder(struct survey *s, struct search *q,
			  const char *relative)
{
	AUTO(freep) char *folder = path_join(s->terms->path, relative);
	AUTO(closedirp) DIR *list = dir_list(AT_FDCWD, folder);

	/* What cannot be searched may hold a match. */
	if (list == NULL && errno != ENOENT)
		strings_add(q->matches, s->arena, slice_str(relative));
	for (const struct dirent *d; list != NULL && (d = readdir(list));) {
		if (strcmp(d->d_name, ".") == 0 || strcmp(d->d_name, "..") == 0)
			continue;
		if (strcmp(d->d_name, ".git") == 0)
			survey_work_tree(s, folder);

		AUTO(freep) char *path = relative_join(relative, d->d_name);
		enum glob_match match = glob_match(&s->terms->globs, path);
		if (match == GLOB_YES)
			strings_add(q->matches, s->arena, slice_str(path));
		else if (match == GLOB_DEEPER && is_folder(list, d))
			strings_add(&q->queue, s->arena, slice_str(path));
	}
}

void survey_workspace(struct survey *s, struct strings *matches)
{
	const struct strings *configs = &s->terms->git_configs;
	struct search q = {.matches = matches};

	s->masking = matches != NULL;
	s->budget = FILES_MAX;
	for (size_t i = 0; i < configs->n; i++)
		read_config(
			(struct reading){s, guard(s, "/", configs->items[i])},
			false);
	survey_above(s);
	survey_folder(s, s->terms->path);
	for (size_t i = 0; i < s->terms->repositories.n; i++)
		survey_folder(s, s->terms->repositories.items[i]);
	if (matches != NULL && s->terms->globs.n > 0)
		strings_add(&q.queue, s->arena, S(""));
	for (size_t i = 0; i < q.queue.n; i++)
		search_folder(s, &q, q.queue.items[i]);
}
