#include "inventory/screen.h"

#include <errno.h>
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
#include "inventory/recall.h"
#include "inventory/scan.h"
#include "inventory/walk.h"
#include "runtime/path.h"
#include "wire/screen.h"

#define NAMED_MAX 5 /* files in one message */
#define NAMES_MAX (128 * KIB)
#define MASKED_MAX (2 * FORMAT_TEXT_MAX)
#define GLOBS_MAX 256

/* Links give one file several names, and so several formats to be read in. */
struct sighting {
	const char *file;
	unsigned formats; /* a bit for each that it has been read in */
	bool named;
	size_t at, len; /* of what replaces it, in the answer */
};

struct screening {
	struct home home;
	struct imports imports;
	const char *globs[GLOBS_MAX];
	size_t nglobs;
	struct buf answer;

	/* Of the mount or workspace in hand. */
	const char *root;
	void *seen; /* sightings, for tsearch() */
	struct arena arena;
	struct recall recall;
	struct buf names;
	size_t nfiles, unimported;
};

static void screening_fini(struct screening *s)
{
	home_close(&s->home);
	imports_fini(&s->imports);
	buf_fini(&s->answer);
	buf_fini(&s->names);
	arena_fini(&s->arena);
	recall_fini(&s->recall);
}

static int compare_sightings(const void *a, const void *b)
{
	return strcmp(((const struct sighting *)a)->file,
		      ((const struct sighting *)b)->file);
}

static void keep(UNUSED void *sighting)
{
}

/*
 * NULL if it was read so before, or lies outside: a sandbox cannot follow a
 * link there, and must not be given a copy.
 */
static struct sighting *admit(struct screening *s, const char *file,
			      enum format format)
{
	struct sighting *const *known =
		tfind(&(struct sighting){file}, &s->seen, compare_sightings);

	if (path_below(file, s->root) == NULL ||
	    path_below(file, s->home.path) != NULL)
		return NULL;
	if (known == NULL) {
		struct sighting *it = arena_alloc(&s->arena, 1, sizeof(*it));

		it->file = arena_str(&s->arena, slice_str(file));
		known = tsearch(it, &s->seen, compare_sightings);
		REQUIRE(known != NULL);
	}
	if ((*known)->formats & 1U << format)
		return NULL;
	(*known)->formats |= 1U << format;
	return *known;
}

static const char *name_of(const struct screening *s, const struct sighting *it)
{
	const char *below = path_below(it->file, s->root);

	return below[0] != '\0' ? below : basename(it->file);
}

static void name_file(struct screening *s, struct sighting *it,
		      const char *remark)
{
	if (TAKE_LEAVING(it->named, true))
		return;
	if (s->nfiles++ >= NAMED_MAX) {
		buf_str(&s->names,
			s->nfiles == NAMED_MAX + 1 ? " and more" : "");
		return;
	}
	buf_str(&s->names, s->nfiles > 1 ? ", " : "");
	text_printable(&s->names, slice_str(name_of(s, it)));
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
	struct sighting *it = admit(s, file, format);

	if (it == NULL)
		return;
	scan_file(file, format, &text, &found);
	if (has_secret(&found))
		name_file(s, it, "");
}

static bool is_unmasked(const struct screening *s, const char *name)
{
	for (size_t i = 0; i < s->nglobs; i++)
		if (fnmatch(s->globs[i], name, FNM_LEADING_DIR) == 0 ||
		    fnmatch(s->globs[i], basename(name), 0) == 0)
			return true;
	return false;
}

static void put_order(struct screening *s, enum screen_order order,
		      const char *file, struct slice content)
{
	buf_u8(&s->answer, (uint8_t)order);
	buf_str16(&s->answer, slice_str(file));
	buf_str32(&s->answer, content);
}

static void hide(struct screening *s, struct sighting *it)
{
	put_order(s, SCREEN_HIDE, it->file, S(""));
	name_file(s, it, " (hidden whole)");
}

/* If two readings disagree, each may show what the other masks. */
static void replace(struct screening *s, struct sighting *it, struct slice text)
{
	struct slice answer = buf_slice(&s->answer);

	if (it->named) {
		if (!slice_eq(text,
			      slice_head(slice_skip(answer, it->at), it->len)))
			hide(s, it);
		return;
	}
	put_order(s, SCREEN_REPLACE, it->file, text);
	it->len = text.len;
	it->at = buf_len(&s->answer) - text.len;
	name_file(s, it, "");
}

/* A sandbox could open it by changing the mode. */
static void on_closed(void *arg, const char *path)
{
	struct screening *s = arg;
	struct sighting *it = admit(s, path, FORMAT_NONE);

	if (it != NULL && !is_unmasked(s, name_of(s, it)))
		hide(s, it);
}

static void on_shared(void *arg, const char *file, enum format format)
{
	AUTO(buf_fini) struct buf text = buf_new_wiped(FORMAT_TEXT_MAX);
	AUTO(buf_fini) struct buf masked = buf_new(MASKED_MAX);
	AUTO(findings_fini) struct findings found = {0};
	struct screening *s = arg;
	struct sighting *it = admit(s, file, format);

	if (it == NULL || is_unmasked(s, name_of(s, it)))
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
	if (hides || masked.bad || buf_len(&s->answer) > s->answer.cap / 2)
		hide(s, it);
	else
		replace(s, it, buf_slice(&masked));
	recall_add(&s->recall, file, format);
}

/* That of a repository below the top, which airlock-workspace then cleans. */
static bool is_repository_mark(const struct screening *s, const char *path)
{
	const char *below = path_below(path, s->root);

	return slice_ends(slice_str(below), S("/.git")) ||
	       slice_ends(slice_str(below), S("/HEAD"));
}

static void on_name(void *arg, const char *path)
{
	struct screening *s = arg;

	if (is_repository_mark(s, path))
		recall_add(&s->recall, path, FORMAT_GIT);
}

static void name_repositories(struct screening *s)
{
	for (const struct recalled *r = s->recall.first; r != NULL;
	     r = r->next) {
		if (!is_repository_mark(s, r->file))
			continue;

		AUTO(freep) char *folder = xstrdup(r->file);
		*strrchr(folder, '/') = '\0';
		put_order(s, SCREEN_REPOSITORY, folder, S(""));
	}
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
		log_say("warning: --mount %s seems to put secrets in the sandbox, in %.*s; `airlock run --workspace` would mask them",
			source, SLICE_FMT(buf_slice(&s->names)));
}

static void mask_known(struct screening *s, const char *file,
		       enum format format)
{
	if (path_below(file, s->root) == NULL)
		return;

	AUTO(freep) char *real = realpath(file, NULL);
	struct stat st;

	if (real == NULL && errno == EACCES)
		on_closed(s, file);
	else if (real != NULL && stat(real, &st) == 0 && S_ISREG(st.st_mode))
		on_shared(s, real, format);
}

/* What was imported, or masked before, is masked however deep it lies. */
static void mask_all_known(struct screening *s)
{
	for (const struct recalled *r = s->recall.first; r != NULL; r = r->next)
		mask_known(s, r->file, r->format);
	for (const struct import *i = s->imports.first; i != NULL;
	     i = i->next) {
		if (i->file[0] == '\0')
			continue;
		enum format format = format_of(i->file);

		mask_known(s, i->file,
			   format != FORMAT_NONE ? format : FORMAT_DOTENV);
	}
}

static int screen_workspace(struct screening *s, const char *root, bool whole,
			    struct err *e)
{
	struct walk w = {whole ? WALK_EFFORT_WHOLE : WALK_EFFORT_BRIEF,
			 .visit = on_shared, .visit_closed = on_closed,
			 .visit_name = on_name};

	if (recall_load(s->home.fd, root, &s->recall, e) < 0)
		return -1;
	search(s, &w, root);
	mask_all_known(s);
	name_repositories(s);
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
				? "; --mask-all searches the rest, and later runs mask what it finds"
				: "");
	return recall_save(s->home.fd, root, &s->recall, e);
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
		int result = 0;

		if (strcmp(words[0], SCREEN_MOUNT) == 0)
			screen_mount(&s, words[1]);
		else if (whole || strcmp(words[0], SCREEN_WORKSPACE) == 0)
			result = screen_workspace(&s, words[1], whole, e);
		else if (s.nglobs < GLOBS_MAX)
			s.globs[s.nglobs++] = words[1];
		else
			return err_set(e, ERR_LIMIT,
				       "--unmask: give at most %d", GLOBS_MAX);
		tdestroy(TAKE(s.seen), keep);
		if (result < 0)
			return -1;
	}
	if (s.answer.bad)
		return err_set(e, ERR_LIMIT, "too many files have secrets");
	return fd_write_all(STDOUT_FILENO, buf_slice(&s.answer), e);
}
