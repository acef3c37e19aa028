#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "runtime/path.h"
#include "workspace/apply_state.h"
#include "workspace/durable.h"
#include "workspace/glob.h"
#include "workspace/place.h"

#define ID_SHOWN 8
#define NAME_KEPT 200 /* of a name that gains a suffix */
#define COPIES_MAX 1000
#define SECOND_NS 1000000000

void folder_pair_fini(struct folder_pair *f)
{
	closep(&f->host);
	free(f->path);
	free(f->place);
}

void folder_pair_learn(const struct applier *a, struct folder_pair *f)
{
	struct stat st;

	f->zone = filter_zone(f->parent != NULL ? f->parent->zone : ZONE_WORK,
			      f->name, f->host);
	f->repository = f->parent != NULL ? f->parent->repository : NULL;
	if (f->host >= 0 &&
	    fstatat(f->host, ".git", &st, AT_SYMLINK_NOFOLLOW) == 0)
		survey_checkout(a->order->filter->survey, f->place);
}

bool apply_is_untouched(struct applier *a, const struct folder_pair *in,
			const struct ledger_line *line, const struct stat *st)
{
	const struct ledger_line *twin = ledger_find_twin(&a->ledger, st);
	struct stat was = *st;

	if (twin->flags & LEDGER_TWIN && twin->ctime_ns == ledger_ctime(st))
		was.st_ctim =
			(struct timespec){(time_t)(twin->digest / SECOND_NS),
					  (long)(twin->digest % SECOND_NS)};
	if (line->flags & LEDGER_FILE)
		return ledger_vouches(line, st) || ledger_vouches(line, &was);
	return !in->moved && ledger_ctime(&was) < a->order->since_ns;
}

/* To lose a name sets a file's change time, which its other names would show.
 */
int apply_displace(struct applier *a, int dir, const char *name,
		   const char *draft)
{
	AUTO(closep)
	int old = openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat before, after;

	if (old < 0 || fstat(old, &before) < 0 ||
	    (draft != NULL ? renameat(dir, draft, dir, name)
			   : unlinkat(dir, name, 0)) < 0)
		return -1;
	if (before.st_nlink < 2 || fstat(old, &after) < 0)
		return 0;

	struct ledger_line *twin = ledger_find_twin(&a->ledger, &before);
	uint64_t was_ns = twin->ctime_ns == ledger_ctime(&before)
				  ? twin->digest
				  : ledger_ctime(&before);
	struct err e;

	if (ledger_note(&a->ledger, twin, LEDGER_TWIN, was_ns, &after, &e) == 0)
		return 0;
	errno = e.sys;
	return -1;
}

/* A change of what it holds would have set both times. */
bool apply_was_moved(const struct applier *a, const struct ledger_line *line,
		     const struct stat *st)
{
	if (line->flags & LEDGER_FOLDER)
		return line->flags & LEDGER_MOVED || line->inode != st->st_ino;
	return ledger_ctime(st) >= a->order->since_ns &&
	       (st->st_ctim.tv_sec != st->st_mtim.tv_sec ||
		st->st_ctim.tv_nsec != st->st_mtim.tv_nsec);
}

void apply_count(struct applier *a, const struct folder_pair *in,
		 enum outcome o, const char *place)
{
	summary_add(a->summary, in->zone == ZONE_WORK ? o : OUTCOME_GIT, place,
		    NULL);
}

void apply_fail(struct applier *a, const char *place)
{
	summary_add(a->summary, OUTCOME_FAILED, place, strerror(errno));
}

/* Holding back */

/* NOLINTNEXTLINE(misc-no-recursion): at most ARCHIVE_DEPTH_MAX deep */
static void begin_in_held(struct applier *a, struct folder_pair *f)
{
	if (f == NULL || TAKE_LEAVING(f->in_held, true))
		return;
	begin_in_held(a, f->parent);
	writer_folder(&a->held, f->name, f->opaque && f->held != NULL);
}

/* Git writes its settings anew for a `git branch -d`, with nothing changed. */
static bool is_its_stand_in(const struct applier *a, const struct entry *n,
			    const char *path)
{
	const struct workspace_terms *t = a->order->filter->survey->terms;
	AUTO(freep) char *full = path_join(t->path, path);
	const struct workspace_stand_in *s = t->stand_ins;

	while (s != NULL && strcmp(s->path, full) != 0)
		s = s->next;
	if (s == NULL || n->kind != ITEM_FILE ||
	    (size_t)n->st.st_size != s->content.len)
		return false;

	AUTO(freep) uint8_t *room = xmalloc(s->content.len + 1);
	return pread(a->in.scratch, room, s->content.len, 0) == n->st.st_size &&
	       slice_eq(slice_of(room, s->content.len), s->content);
}

/* What is the same on the host, or absent from both, is no change. */
static int hold(struct applier *a, struct folder_pair *in,
		const struct entry *n, const char *path, const char *why)
{
	struct stat st;
	bool exists = in->host >= 0 &&
		      fstatat(in->host, n->name, &st, AT_SYMLINK_NOFOLLOW) == 0;

	if (!exists && n->kind == ITEM_REMOVED)
		return 0;
	if (exists && !(in->opaque && in->in_held && in->held != NULL) &&
	    (place_is_same(in->host, n->name, &st, n, a->in.scratch) ||
	     is_its_stand_in(a, n, path)))
		return 0;
	summary_add(a->summary, OUTCOME_HELD, path, why);
	begin_in_held(a, in);
	return writer_leaf(&a->held, n, a->in.scratch, a->e);
}

/* Files and links */

static char *copy_name(const struct applier *a, const char *name, unsigned nth)
{
	if (nth == 1)
		return xasprintf("%.*s%s", NAME_KEPT, name, a->draft);
	return xasprintf("%.*s%s-%u", NAME_KEPT, name, a->draft, nth);
}

static void note_link(struct applier *a, const struct entry *n,
		      const char *place)
{
	if (n->kind == ITEM_SYMLINK)
		strings_add(&a->links, &a->arena, slice_str(place));
}

static void report_conflict(struct applier *a, const char *place,
			    const char *copy)
{
	AUTO(freep)
	char *remark = xasprintf("changed here too; the sandbox's is %s", copy);

	summary_add(a->summary, OUTCOME_CONFLICT, place, remark);
}

/* Gives the draft a name beside the host's version. NULL and errno. */
static char *place_beside(struct applier *a, const struct folder_pair *in,
			  const struct entry *n)
{
	for (unsigned nth = 1; nth <= COPIES_MAX; nth++) {
		AUTO(freep) char *copy = copy_name(a, n->name, nth);
		struct stat st;

		if (place_as_new(in->host, a->draft, copy) == 0)
			return TAKE(copy);
		if (errno != EEXIST ||
		    fstatat(in->host, copy, &st, AT_SYMLINK_NOFOLLOW) < 0)
			return NULL;
		if (place_is_same(in->host, copy, &st, n, a->in.scratch))
			return TAKE(copy);
	}
	errno = EEXIST;
	return NULL;
}

static bool is_in_git_dir(const struct folder_pair *in, const struct entry *n,
			  const char *name)
{
	return in->zone == ZONE_GIT && in->repository != NULL &&
	       strcmp(n->name, name) == 0;
}

static void note_difference(const struct folder_pair *in, const struct entry *n)
{
	if (is_in_git_dir(in, n, "packed-refs") && in->repository != NULL)
		in->repository->packs_differ = true;
}

static int keep_both(struct applier *a, const struct folder_pair *in,
		     const struct entry *n, struct ledger_line *line)
{
	AUTO(freep) char *copy = place_beside(a, in, n);

	if (copy == NULL) {
		apply_fail(a, line->path);
		return 0;
	}

	AUTO(freep) char *place = relative_join(in->place, copy);
	ledger_find(&a->ledger, place)->seen = true;
	note_link(a, n, place);
	note_difference(in, n);
	if (is_in_git_dir(in, n, "index"))
		in->repository->index_copy = TAKE(copy);
	else
		report_conflict(a, line->path, copy);
	return ledger_note(&a->ledger, line, LEDGER_FILE, n->digest, NULL,
			   a->e);
}

static int note_arrival(struct applier *a, const struct folder_pair *in,
			const char *name, struct ledger_line *line,
			uint64_t digest)
{
	struct stat st;

	if (in->zone == ZONE_OBJECTS ||
	    fstatat(in->host, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return 0;
	return ledger_note(&a->ledger, line, LEDGER_FILE | LEDGER_OURS, digest,
			   &st, a->e);
}

/* The host's file is looked at last, to leave its user the shortest moment. */
static int swap_in(struct applier *a, const struct folder_pair *in,
		   const struct entry *n, struct ledger_line *line)
{
	enum outcome outcome = OUTCOME_ADDED;
	struct stat st;
	int result = place_as_new(in->host, a->draft, n->name);

	if (result < 0 && errno == EEXIST &&
	    fstatat(in->host, n->name, &st, AT_SYMLINK_NOFOLLOW) == 0) {
		if (S_ISDIR(st.st_mode) ||
		    !apply_is_untouched(a, in, line, &st))
			return keep_both(a, in, n, line);
		outcome = OUTCOME_CHANGED;
		result = apply_displace(a, in->host, n->name, a->draft);
	}
	if (result < 0) {
		apply_fail(a, line->path);
		return 0;
	}
	/* Each commit, checkout and reset adds to logs/HEAD. */
	if (in->repository != NULL && in->zone == ZONE_DATA &&
	    in->parent != NULL && in->parent->zone == ZONE_GIT &&
	    strcmp(n->name, "HEAD") == 0)
		in->repository->head_moved = true;
	note_link(a, n, line->path);
	apply_count(a, in, outcome, line->path);
	return note_arrival(a, in, n->name, line, n->digest);
}

static int bring(struct applier *a, struct folder_pair *in,
		 const struct entry *n, struct ledger_line *line)
{
	struct stat st;
	int result = 0;

	if (line->flags & LEDGER_FILE && line->digest == n->digest) {
		if (!(line->flags & LEDGER_OURS))
			note_difference(in, n);
		return 0;
	}
	if (fstatat(in->host, n->name, &st, AT_SYMLINK_NOFOLLOW) == 0) {
		if (in->zone == ZONE_OBJECTS)
			return 0;
		if (place_is_same(in->host, n->name, &st, n, a->in.scratch))
			return note_arrival(a, in, n->name, line, n->digest);
		if (S_ISDIR(st.st_mode) && remove_entry(a, in, n->name) < 0)
			return -1;
	}
	if (place_draft(in->host, a->draft, n, a->in.scratch) < 0)
		apply_fail(a, line->path);
	else
		result = swap_in(a, in, n, line);
	unlinkat(in->host, a->draft, 0);
	return result;
}

/* A branch may be called "config", but not where git would read that. */
static const char *judge_name(const struct applier *a,
			      const struct folder_pair *in, const char *path,
			      enum archive_item kind)
{
	bool is_like_git = in->zone == ZONE_DATA && filter_has_head(in->host);

	if (in->held != NULL)
		return in->held;
	return filter_judge(a->order->filter,
			    is_like_git ? ZONE_NESTED : in->zone, path, kind);
}

static const char *judge(const struct applier *a, struct folder_pair *in,
			 const struct entry *n, const char *path)
{
	const struct filter *f = a->order->filter;
	const char *why = judge_name(a, in, path, n->kind);

	if (filter_is_head(n, a->in.scratch) && !filter_has_head(in->host) &&
	    (in->repository == NULL || filter_has_settings(in->host))) {
		/* The entries are sorted, so its settings are yet to come. */
		if (in->zone == ZONE_WORK)
			in->zone = ZONE_NESTED;
		return HELD_REPOSITORY;
	}
	if (why == NULL && n->kind == ITEM_SYMLINK &&
	    !filter_link_stays(f, a->order->root, path, n->target))
		return HELD_LINK;
	return why;
}

static int apply_leaf(struct applier *a, struct folder_pair *in,
		      const struct entry *n)
{
	AUTO(freep) char *path = relative_join(in->path, n->name);
	AUTO(freep) char *place = relative_join(in->place, n->name);
	struct ledger_line *line = ledger_find(&a->ledger, place);

	line->seen = true;
	if (in->repository != NULL && filter_is_litter(n->name))
		return 0;

	const char *why = judge(a, in, n, path);
	line->spared = why != NULL;
	if (why != NULL)
		return hold(a, in, n, path, why);
	if (in->host < 0) /* which has been reported */
		return 0;
	if (n->kind == ITEM_REMOVED)
		return remove_entry(a, in, n->name) < 0 ? -1 : 0;
	return bring(a, in, n, line);
}

/* Folders */

/* Returns whether it is the host's to use: there already, or just made. */
static bool open_or_make(struct folder_pair *f, const char *name, bool *made)
{
	int dir = f->parent->host;

	*made = mkdirat(dir, name, 0755) == 0;
	if (*made || errno == EEXIST)
		f->host = openat(dir, name, DIR_OPEN);
	return f->host >= 0;
}

static void make_beside(struct applier *a, struct folder_pair *f, bool *made)
{
	AUTO(freep) char *copy = copy_name(a, f->name, 1);

	if (!open_or_make(f, copy, made))
		return;
	if (*made)
		report_conflict(a, f->place, copy);
	free(f->place);
	f->place = relative_join(f->parent->place, copy);
}

/* For a folder that the host lacks, though it may have a file of that name. */
static int make_folder(struct applier *a, struct folder_pair *f, bool *made)
{
	struct folder_pair *in = f->parent;
	const struct ledger_line *line = ledger_find(&a->ledger, f->place);
	struct stat st;

	if (fstatat(in->host, f->name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
	    !S_ISDIR(st.st_mode)) {
		f->held = filter_judge(a->order->filter, in->zone, f->path,
				       ITEM_REMOVED);
		if (f->held != NULL)
			return 0;
		if (apply_is_untouched(a, in, line, &st) &&
		    remove_entry(a, in, f->name) < 0)
			return -1;
	}
	if (!open_or_make(f, f->name, made) && errno == ENOTDIR)
		make_beside(a, f, made);
	if (f->host < 0)
		apply_fail(a, f->place);
	return 0;
}

/* *out is NULL if the folder is not to be written to. */
static int enter(struct applier *a, struct folder_pair *f,
		 struct ledger_line **out)
{
	const struct folder_pair *in = f->parent;
	bool made = false;
	struct stat st;

	f->held = judge_name(a, in, f->path, ITEM_FOLDER);
	f->host = in->host >= 0 ? openat(in->host, f->name, DIR_OPEN) : -1;
	if (f->host < 0 && in->host >= 0 && f->held == NULL &&
	    make_folder(a, f, &made) < 0)
		return -1;
	folder_pair_learn(a, f);

	struct ledger_line *line = ledger_find(&a->ledger, f->place);
	line->spared = true;
	if (f->host < 0)
		return 0;

	bool ours = made || line->flags == (LEDGER_FOLDER | LEDGER_OURS);
	line->seen = true;
	if (f->held == NULL && f->opaque && !ours &&
	    filter_is_repository(f->zone, f->host)) {
		f->held = HELD_REPOSITORY;
		begin_in_held(a, f);
	}
	if (f->held != NULL)
		return 0;
	if (fstat(f->host, &st) < 0)
		return err_sys(a->e, "look at %s", f->place);
	f->moved = !made && (in->moved || apply_was_moved(a, line, &st));
	line->spared = false;
	*out = line;
	if (line->flags & LEDGER_FOLDER && !made)
		return 0;
	return ledger_note(&a->ledger, line,
			   LEDGER_FOLDER | (made ? LEDGER_OURS : 0) |
				   (f->moved ? LEDGER_MOVED : 0),
			   st.st_mode & ACCESSPERMS, &st, a->e);
}

/* The mode that the host has given it meanwhile stays. */
static int set_mode(struct applier *a, const struct folder_pair *f,
		    struct ledger_line *line, mode_t mode)
{
	struct stat st;

	if (mode == line->digest || f->moved || f->zone != ZONE_WORK ||
	    fstat(f->host, &st) < 0 ||
	    (st.st_mode & ACCESSPERMS) != line->digest)
		return 0;
	if (fchmod(f->host, mode) < 0) {
		apply_fail(a, f->place);
		return 0;
	}
	return ledger_note(&a->ledger, line, line->flags, mode, &st, a->e);
}

/*
 * A mere `git status` rewrites the index, on either side. The one in force must
 * be that of whoever has moved HEAD; the other stays beside it.
 */
static int settle_index(struct applier *a, const struct folder_pair *f)
{
	AUTO(freep) char *copy = TAKE(f->repository->index_copy);
	AUTO(freep) char *place = relative_join(f->place, "index");
	struct ledger_line *line = ledger_find(&a->ledger, place);

	if (copy == NULL)
		return 0;
	if (!f->repository->head_moved ||
	    renameat2(f->host, copy, f->host, "index", RENAME_EXCHANGE) < 0) {
		report_conflict(a, place, copy);
		return 0;
	}

	AUTO(freep)
	char *remark = xasprintf(
		"follows the sandbox's commits; the one from here is %s", copy);
	summary_add(a->summary, OUTCOME_CONFLICT, place, remark);
	return note_arrival(a, f, "index", line, line->digest);
}

static int apply_folder(struct applier *a, struct folder_pair *in,
			struct entry *n);

/* Leaves the folder's end in *n. */
/* NOLINTNEXTLINE(misc-no-recursion): at most ARCHIVE_DEPTH_MAX deep */
static int apply_entries(struct applier *a, struct folder_pair *f,
			 struct entry *n)
{
	AUTO(arena_fini) struct arena arena = {0};
	struct strings names = {0};

	while (stream_next(&a->in, n, a->e) == 0) {
		if (n->kind == ITEM_END)
			return f->opaque && f->held == NULL && f->host >= 0
				       ? remove_others(a, f, &names)
				       : 0;
		if (names.n > 0 &&
		    strcmp(names.items[names.n - 1], n->name) >= 0)
			return err_set(
				a->e, ERR_INVALID,
				"the archive of changes is not in order");
		strings_add(&names, &arena, slice_str(n->name));
		if ((n->kind == ITEM_FOLDER ? apply_folder(a, f, n)
					    : apply_leaf(a, f, n)) < 0)
			break;
	}
	return -1;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int apply_contents(struct applier *a, struct folder_pair *f,
			  struct entry *n)
{
	struct repository *outer = f->repository, repository = {0};
	bool is_git = f->zone == ZONE_GIT;

	if (is_git)
		f->repository = &repository;

	int result = apply_entries(a, f, n);
	if (is_git && settle_index(a, f) < 0)
		result = -1;
	if (result == 0 && f->in_held)
		writer_end(&a->held, &n->st);
	f->repository = outer;
	return result;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int apply_folder(struct applier *a, struct folder_pair *in,
			struct entry *n)
{
	AUTO(freep) char *name = xstrdup(n->name);
	AUTO(folder_pair_fini)
	struct folder_pair f = {in,
				name,
				relative_join(in->path, name),
				relative_join(in->place, name),
				-1,
				.opaque = n->opaque || in->opaque};
	struct ledger_line *line = NULL;

	if (enter(a, &f, &line) < 0 || apply_contents(a, &f, n) < 0)
		return -1;
	return line != NULL ? set_mode(a, &f, line, n->st.st_mode) : 0;
}

static void applier_fini(struct applier *a)
{
	stream_fini(&a->in);
	writer_fini(&a->held);
	ledger_fini(&a->ledger);
	arena_fini(&a->arena);
	free(a->draft);
}

int apply(const struct apply_order *order, struct summary *summary,
	  struct err *e)
{
	AUTO(applier_fini)
	struct applier a = {
		.order = order,
		.in = stream_new(order->changes, order->scratch),
		.held = writer_new(order->held),
		.ledger.fd = order->ledger,
		.summary = summary,
		.draft = xasprintf(".airlock-%.*s", ID_SHOWN, order->id),
		.e = e,
	};
	AUTO(folder_pair_fini)
	struct folder_pair top = {NULL, ".", xstrdup(""), xstrdup(""),
				  openat(order->root, ".", DIR_OPEN)};
	AUTO(freep) struct entry *n = NEW(struct entry);

	if (top.host < 0)
		return err_sys(e, "open the workspace");
	folder_pair_learn(&a, &top);
	if (ledger_load(&a.ledger, e) < 0 || stream_next(&a.in, n, e) < 0)
		return -1;

	int result = apply_contents(&a, &top, n);
	remove_leaving_links(&a);
	if (result < 0 || remove_unseen(&a) < 0 ||
	    durable_make(order->root, &a.ledger, e) < 0)
		return -1;
	return writer_flush(&a.held, e);
}
