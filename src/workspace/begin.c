#include "workspace/begin.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/mem.h"
#include "runtime/path.h"
#include "runtime/view.h"
#include "sandbox/kept.h"
#include "workspace/carry.h"
#include "workspace/mask.h"
#include "workspace/pack.h"
#include "workspace/survey.h"
#include "workspace/write_back.h"

#define HELD_KEPT_NS (UINT64_C(1000000000) * 86400 * 30)

static bool is_subset(const struct strings *part, const struct strings *all)
{
	for (size_t i = 0; i < part->n; i++) {
		size_t at = 0;

		while (at < all->n &&
		       strcmp(all->items[at], part->items[i]) != 0)
			at++;
		if (at == all->n)
			return false;
	}
	return true;
}

static bool replaces(const struct workspace_terms *t, const char *path)
{
	const struct workspace_stand_in *s = t->stand_ins;

	while (s != NULL && strcmp(s->path, path) != 0)
		s = s->next;
	return s != NULL;
}

/* Under laxer terms, what was held back might be written back. */
static bool holds_as_much(const struct workspace_terms *now,
			  const struct workspace_terms *last)
{
	for (const struct workspace_stand_in *s = last->stand_ins; s != NULL;
	     s = s->next)
		if (!replaces(now, s->path))
			return false;
	return strcmp(now->path, last->path) == 0 && now->mode == last->mode &&
	       is_subset(&last->globs, &now->globs) &&
	       is_subset(&last->masks, &now->masks);
}

static int claim_name(const struct record *r, struct err *e)
{
	AUTO(freep)
	char *link = xasprintf(KEPT_SHELF "/%s/" RECORD_OF_KEPT, r->terms.name);

	if (symlinkat(r->id, r->fd, RECORD_OF_KEPT) < 0 ||
	    renameat(r->fd, RECORD_OF_KEPT, r->home->fd, link) < 0)
		return err_sys(e, "record the workspace of %s", r->terms.name);
	return 0;
}

/* A microVM's last changes are on the very disk that is about to be used. */
static int finish_last_run(struct record *last, struct err *e)
{
	if (record_lock(last, true, e) < 0)
		return e->code == ERR_NOT_FOUND ? 0 : -1;
	if (record_is_finished(last))
		return 0;
	log_say("the last run of %s was cut short; recovering its changes",
		last->terms.name);
	if (write_back_last(last, NULL, e) < 0)
		return err_wrap(
			e,
			"recover them with `airlock workspace apply %s`, or drop them with `airlock workspace discard %s`",
			last->id, last->id);
	return 0;
}

static int follow_last_run(struct record *r, struct err *e)
{
	AUTO(record_close) struct record last = RECORD_NONE;

	if (record_of_name(&last, r->home, r->terms.name, e) < 0) {
		if (e->code != ERR_NOT_FOUND)
			return -1;
		return workspace_outlasts(&r->terms) ? claim_name(r, e) : 0;
	}

	bool same = holds_as_much(&r->terms, &last.terms);
	if (finish_last_run(&last, e) < 0)
		return -1;
	if (!workspace_outlasts(&r->terms))
		return 0;
	if (!record_has(&last, RECORD_HELD))
		return claim_name(r, e);
	if (!same) {
		log_say("the workspace is not as in the last run, so what that kept inside is left out; see `airlock workspace held %s`",
			last.id);
		return claim_name(r, e);
	}

	int left_out = carry_over(&last, r, e);
	if (left_out < 0 || claim_name(r, e) < 0)
		return -1;
	if (left_out == 0)
		return record_remove(&last, e);
	log_say("of what was held back, %d changed here since and will be as here; for the sandbox's, see `airlock workspace held %s`",
		left_out, last.id);
	return 0;
}

static bool is_awaited(const struct record *r)
{
	AUTO(record_close) struct record last = RECORD_NONE;
	struct err ignored;

	return r->terms.name != NULL &&
	       record_of_name(&last, r->home, r->terms.name, &ignored) == 0 &&
	       strcmp(last.id, r->id) == 0;
}

/* Changes that were never written back stay for as long as it takes. */
static void tidy(void *arg, struct record *other)
{
	const struct record *r = arg;
	struct err e;

	if (record_is_running(other) || is_awaited(other) ||
	    record_lock(other, false, &e) < 0)
		return;
	if (record_is_finished(other)) {
		if (record_has(other, RECORD_HELD) &&
		    other->terms.started_ns + HELD_KEPT_NS >
			    r->terms.started_ns)
			return;
	} else if (other->terms.mode == WORKSPACE_WRITE_BACK &&
		   record_has(other, WORKSPACE_SOCKET)) {
		if (strcmp(other->terms.path, r->terms.path) == 0)
			log_say("sandbox %s ended before its changes were written back; run `airlock workspace apply %s`, or `discard`",
				other->id, other->id);
		return;
	}
	if (record_remove(other, &e) < 0)
		log_say("%s", e.text);
}

static void hide_relative(struct record *r, const char *relative)
{
	AUTO(freep) char *path = path_join(r->terms.path, relative);

	workspace_hide(&r->terms, &r->arena, path);
}

static void hide_matches(struct record *r, const struct strings *matches)
{
	for (size_t i = 0; i < matches->n; i++)
		hide_relative(r, matches->items[i]);
	for (size_t i = 0; i < r->terms.globs.n; i++) {
		const char *glob = r->terms.globs.items[i];

		if (strncmp(glob, "**/", strlen("**/")) == 0)
			glob += strlen("**/");
		/* The host may yet make it. */
		if (strpbrk(glob, "*?[\\") == NULL)
			hide_relative(r, glob);
	}
}

static void put_masked(struct buf *out, const struct record *r,
		       const char *path)
{
	const char *below = path_below(path, r->terms.path);

	if (below != NULL)
		buf_put(out, slice_of(below, strlen(below) + 1));
}

static int write_masked(const struct record *r, struct err *e)
{
	AUTO(buf_fini) struct buf list = buf_new(RECORD_MASKED_MAX);

	for (size_t i = 0; i < r->terms.masks.n; i++)
		put_masked(&list, r, r->terms.masks.items[i]);
	for (const struct workspace_stand_in *s = r->terms.stand_ins; s != NULL;
	     s = s->next)
		put_masked(&list, r, s->path);
	if (list.bad)
		return err_set(e, ERR_LIMIT,
			       "there are too many paths to hide");
	return file_write(r->fd, RECORD_MASKED, buf_slice(&list), 0600, e);
}

static int write_copy(const struct record *r, int workspace, struct err *e)
{
	AUTO(closep) int mask = openat(r->fd, VIEW_MASK, DIR_OPEN);
	AUTO(closep)
	int copy = openat(r->fd, WORKSPACE_COPY,
			  O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (mask < 0 || copy < 0)
		return err_sys(e, "copy the workspace");
	if (pack_view(workspace, mask, copy, e) < 0)
		return err_wrap(e,
				"copy the workspace, less what --hide names");
	return 0;
}

static void warn_of_git_file(int workspace, const char *path)
{
	AUTO(buf_fini) struct buf text = buf_new(PATH_MAX);
	struct err ignored;
	struct stat st;

	if (fstatat(workspace, ".git", &st, 0) == 0 && S_ISREG(st.st_mode) &&
	    file_read(workspace, ".git", &text, &ignored) == 0 &&
	    (slice_starts(buf_slice(&text), S("gitdir: /")) ||
	     slice_starts(buf_slice(&text), S("gitdir: ../"))))
		log_say("git will not work inside: %s keeps its repository in another folder",
			path);
}

int begin(struct record *r, struct err *e)
{
	AUTO(closep) int workspace = open(r->terms.path, DIR_OPEN);
	struct survey survey = {&r->terms, &r->arena};
	struct strings matches = {0};

	if (workspace < 0)
		return err_sys(e, "%s", r->terms.path);
	if (r->terms.name != NULL && follow_last_run(r, e) < 0)
		return -1;
	record_each(r->home, tidy, r);
	warn_of_git_file(workspace, r->terms.path);
	survey_workspace(&survey, &matches);
	/* The patterns speak for their matches. */
	if (write_masked(r, e) < 0)
		return -1;
	hide_matches(r, &matches);
	if (mask_make(r->fd, workspace, &r->terms, e) < 0)
		return -1;
	return r->terms.by_copy ? write_copy(r, workspace, e) : 0;
}
