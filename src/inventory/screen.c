#include "inventory/screen.h"

#include <fnmatch.h>
#include <search.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/home.h"
#include "base/jail.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "command/imports.h"
#include "inventory/mask.h"
#include "inventory/scan.h"
#include "inventory/walk.h"
#include "runtime/path.h"
#include "wire/screen.h"

#define NAMED_MAX 5 /* files in one message */
#define NAMES_MAX (128 * KIB)
#define MASKED_MAX (2 * FORMAT_TEXT_MAX)
#define GLOBS_MAX 256

struct screening {
	struct home home;
	struct imports imports;
	const char *globs[GLOBS_MAX];
	size_t nglobs;
	struct buf answer;

	/* Of the mount or workspace in hand. */
	const char *root;
	void *seen; /* paths, for tsearch() */
	struct buf names;
	size_t nfiles, unimported;
};

static void screening_fini(struct screening *s)
{
	home_close(&s->home);
	imports_fini(&s->imports);
	buf_fini(&s->answer);
	buf_fini(&s->names);
}

static int compare_paths(const void *a, const void *b)
{
	return strcmp(a, b);
}

/*
 * Its path below the root, or NULL if it was met before or lies outside: a
 * sandbox cannot follow a link there, and must not be given a copy.
 */
static const char *admit(struct screening *s, const char *file)
{
	const char *below = path_below(file, s->root);

	if (below == NULL || path_below(file, s->home.path) != NULL ||
	    tfind(file, &s->seen, compare_paths) != NULL)
		return NULL;
	REQUIRE(tsearch(xstrdup(file), &s->seen, compare_paths) != NULL);
	return below[0] != '\0' ? below : basename(file);
}

static void name_file(struct screening *s, const char *name, const char *remark)
{
	if (s->nfiles++ >= NAMED_MAX) {
		buf_str(&s->names,
			s->nfiles == NAMED_MAX + 1 ? " and more" : "");
		return;
	}
	buf_str(&s->names, s->nfiles > 1 ? ", " : "");
	text_printable(&s->names, slice_str(name));
	buf_str(&s->names, remark);
}

static bool has_kind(const struct findings *found, enum finding_kind kind)
{
	for (const struct finding *f = found->first; f != NULL; f = f->next)
		if (f->kind == kind)
			return true;
	return false;
}

/* A git helper that only names a program is not one. */
static bool has_secret(const struct findings *found)
{
	for (const struct finding *f = found->first; f != NULL; f = f->next)
		if (f->len > 0)
			return true;
	return false;
}

static void on_mounted(void *arg, const char *file, enum format format)
{
	AUTO(buf_fini) struct buf text = buf_new_wiped(FORMAT_TEXT_MAX);
	AUTO(findings_fini) struct findings found = {0};
	struct screening *s = arg;
	const char *name = admit(s, file);

	if (name == NULL)
		return;
	scan_file(file, format, &text, &found);
	if (has_secret(&found))
		name_file(s, name, "");
}

static bool is_unmasked(const struct screening *s, const char *name)
{
	for (size_t i = 0; i < s->nglobs; i++)
		if (fnmatch(s->globs[i], name, FNM_LEADING_DIR) == 0 ||
		    fnmatch(s->globs[i], basename(name), 0) == 0)
			return true;
	return false;
}

static void on_shared(void *arg, const char *file, enum format format)
{
	AUTO(buf_fini) struct buf text = buf_new_wiped(FORMAT_TEXT_MAX);
	AUTO(buf_fini) struct buf masked = buf_new(MASKED_MAX);
	AUTO(findings_fini) struct findings found = {0};
	struct screening *s = arg;
	const char *name = admit(s, file);

	if (name == NULL || is_unmasked(s, name))
		return;
	scan_file(file, format, &text, &found);

	bool hides = has_kind(&found, FOUND_UNREAD);

	if (!hides && !has_secret(&found))
		return;
	for (struct finding *f = found.first; f != NULL; f = f->next) {
		f->secret = imports_find(&s->imports, file, f->key);
		s->unimported += f->kind == FOUND_VALUE && f->secret == NULL;
	}
	if (!hides)
		mask_text(buf_slice(&text), &found, &masked);
	hides |= masked.bad || buf_len(&s->answer) > s->answer.cap / 2;
	buf_u8(&s->answer, hides ? SCREEN_HIDE : SCREEN_REPLACE);
	buf_str16(&s->answer, slice_str(file));
	buf_str32(&s->answer, hides ? S("") : buf_slice(&masked));
	name_file(s, name, hides ? " (hidden whole)" : "");
}

static void search(struct screening *s, struct walk *w, const char *root)
{
	s->root = root;
	s->nfiles = s->unimported = 0;
	buf_clear(&s->names);
	w->avoided = s->home.path;
	w->arg = s;
	walk_tree(w, root);
}

static void screen_mount(struct screening *s, const char *source)
{
	struct walk w = {WALK_EFFORT_BRIEF, .enters_git = true,
			 .visit = on_mounted};
	AUTO(freep) char *root = realpath(source, NULL);

	if (root == NULL)
		return;
	search(s, &w, root);
	if (s->nfiles > 0)
		log_say("warning: --mount %s seems to put secrets in the sandbox, in %.*s; --workspace would mask them",
			source, SLICE_FMT(buf_slice(&s->names)));
}

/* What was imported is masked however deep it lies. */
static void mask_imported(struct screening *s)
{
	for (const struct import *i = s->imports.first; i != NULL;
	     i = i->next) {
		if (i->file[0] == '\0' || path_below(i->file, s->root) == NULL)
			continue;
		AUTO(freep) char *real = realpath(i->file, NULL);
		enum format format = format_of(i->file);
		struct stat st;

		if (real != NULL && stat(real, &st) == 0 && S_ISREG(st.st_mode))
			on_shared(s, real,
				  format != FORMAT_NONE ? format
							: FORMAT_DOTENV);
	}
}

static void screen_workspace(struct screening *s, const char *root, bool whole)
{
	struct walk w = {whole ? WALK_EFFORT_WHOLE : WALK_EFFORT_BRIEF,
			 .visit = on_shared};

	search(s, &w, root);
	mask_imported(s);
	if (s->nfiles > 0)
		log_say("masked the secrets in %.*s%s",
			SLICE_FMT(buf_slice(&s->names)),
			s->unimported > 0
				? "; for the gateway to send them, see `airlock inventory`"
				: "");
	if (w.stopped_at > 0)
		log_say("warning: the search for secrets to mask is complete only to depth %u of the workspace%s",
			w.stopped_at,
			w.effort == 0 && !whole
				? "; --mask-all searches the rest"
				: "");
}

int screen(char *const *words, struct err *e)
{
	AUTO(screening_fini)
	struct screening s = {.home.fd = -1,
			      .answer = buf_new(SCREEN_ANSWER_MAX),
			      .names = buf_new(NAMES_MAX)};

	if (words[0] == NULL)
		return err_set(e, ERR_INVALID, "expected the state folder");
	if (home_open_at(words[0], &s.home, e) < 0 ||
	    jail_enter_daemon(e) < 0 ||
	    imports_load(s.home.fd, &s.imports, e) < 0)
		return -1;
	for (words++; words[0] != NULL && words[1] != NULL; words += 2) {
		bool whole = strcmp(words[0], SCREEN_WORKSPACE_WHOLE) == 0;

		if (strcmp(words[0], SCREEN_MOUNT) == 0)
			screen_mount(&s, words[1]);
		else if (whole || strcmp(words[0], SCREEN_WORKSPACE) == 0)
			screen_workspace(&s, words[1], whole);
		else if (s.nglobs < GLOBS_MAX)
			s.globs[s.nglobs++] = words[1];
		else
			return err_set(e, ERR_LIMIT,
				       "--unmask: give at most %d", GLOBS_MAX);
		tdestroy(TAKE(s.seen), free);
	}
	if (s.answer.bad)
		return err_set(e, ERR_LIMIT, "too many files have secrets");
	return fd_write_all(STDOUT_FILENO, buf_slice(&s.answer), e);
}
