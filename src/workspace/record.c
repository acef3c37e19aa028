#include "workspace/record.h"

#include <errno.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "runtime/subids.h"
#include "runtime/view.h"
#include "sandbox/kept.h"

#define FINISHED "finished"
#define SCRATCH "scratch"

static int not_found(const char *word, struct err *e)
{
	return err_set(
		e, ERR_NOT_FOUND,
		"sandbox \"%s\" has no workspace, or nothing is left of it; see `airlock workspace list`",
		word);
}

int record_open(struct record *r, const struct home *home, const char *id,
		struct err *e)
{
	AUTO(freep) char *path = xasprintf(WORKSPACES "/%s", id);

	if (!folder_is_id(id))
		return not_found(id, e);
	r->home = home;
	memcpy(r->id, id, sizeof(r->id));
	r->fd = openat(home->fd, path, DIR_OPEN);
	if (r->fd < 0)
		return errno == ENOENT ? not_found(id, e)
				       : err_sys(e, "open %s", path);
	if (workspace_terms_read(r->fd, &r->arena, &r->terms, e) < 0)
		return e->code == ERR_NOT_FOUND
			       ? not_found(id, e)
			       : err_wrap(e, "the workspace of %s", id);
	return 0;
}

void record_close(struct record *r)
{
	closep(&r->fd);
	closep(&r->lock);
	arena_fini(&r->arena);
	*r = RECORD_NONE;
}

void record_each(const struct home *home,
		 void (*visit)(void *arg, struct record *r), void *arg)
{
	AUTO(freep) struct dirent **names = NULL;
	int count = scandirat(home->fd, WORKSPACES, &names, NULL, alphasort);

	for (int i = 0; i < count; i++) {
		AUTO(record_close) struct record r = RECORD_NONE;
		struct err ignored;

		if (record_open(&r, home, names[i]->d_name, &ignored) == 0)
			visit(arg, &r);
		free(names[i]);
	}
}

int record_of_name(struct record *r, const struct home *home, const char *name,
		   struct err *e)
{
	AUTO(freep)
	char *link = xasprintf(KEPT_SHELF "/%s/" RECORD_OF_KEPT, name);
	char id[SANDBOX_ID_LEN + 1] = "";

	if (readlinkat(home->fd, link, id, SANDBOX_ID_LEN) < 0)
		return not_found(name, e);
	return record_open(r, home, id, e);
}

struct search {
	const char *start; /* of an id, or NULL for the latest */
	char id[SANDBOX_ID_LEN + 1];
	uint64_t started_ns;
	unsigned found;
};

static void consider(void *arg, struct record *r)
{
	struct search *s = arg;

	if (s->start != NULL
		    ? !slice_starts(slice_str(r->id), slice_str(s->start))
		    : r->terms.started_ns < s->started_ns)
		return;
	memcpy(s->id, r->id, sizeof(s->id));
	s->started_ns = r->terms.started_ns;
	s->found = s->start != NULL ? s->found + 1 : 1;
}

int record_find(struct record *r, const struct home *home, const char *word,
		struct err *e)
{
	struct search s = {strcmp(word, "latest") == 0 ? NULL : word};

	if (folder_is_id(word))
		return record_open(r, home, word, e);
	if (kept_check_name(word, e) == 0) {
		if (record_of_name(r, home, word, e) == 0)
			return 0;
		if (e->code != ERR_NOT_FOUND)
			return -1;
		record_close(r);
	}
	record_each(home, consider, &s);
	if (s.found > 1)
		return err_set(e, ERR_INVALID,
			       "\"%s\" is the start of several ids", word);
	return s.found == 0 || word[0] == '\0' ? not_found(word, e)
					       : record_open(r, home, s.id, e);
}

bool record_has(const struct record *r, const char *name)
{
	struct stat st;

	return fstatat(r->fd, name, &st, AT_SYMLINK_NOFOLLOW) == 0 ||
	       errno != ENOENT;
}

/* The shared lock stays ours until the record is closed, and harms nobody. */
bool record_is_running(const struct record *r)
{
	return flock(r->fd, LOCK_SH | LOCK_NB) < 0;
}

bool record_is_finished(const struct record *r)
{
	return record_has(r, FINISHED);
}

int record_scratch(const struct record *r, struct err *e)
{
	AUTO(freep) char *name = xasprintf(SCRATCH ".%d", getpid());
	AUTO(closep)
	int fd = openat(r->fd, name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

	if (fd < 0 || unlinkat(r->fd, name, 0) < 0)
		return err_sys(e, "make a file in the state folder");
	return TAKE_FD(fd);
}

int record_lock(struct record *r, bool wait, struct err *e)
{
	r->lock = openat(r->fd, WORKSPACE_TERMS, O_RDWR | O_CLOEXEC);
	if (r->lock >= 0 && flock(r->lock, LOCK_EX | (wait ? 0 : LOCK_NB)) < 0)
		return err_sys(e, "lock the workspace's record");
	if (r->lock < 0 || !record_has(r, WORKSPACE_TERMS))
		return not_found(r->id, e);
	return 0;
}

int record_finish(const struct record *r, struct err *e)
{
	static const char *const spent[] = {
		VIEW_WRITTEN,  VIEW_MASK,     WORKSPACE_COPY,	WORKSPACE_DISK,
		RECORD_LEDGER, RECORD_MASKED, WORKSPACE_SOCKET,
	};

	if (file_write(r->fd, FINISHED, S(""), 0600, e) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_LEN(spent); i++)
		if (subids_remove(r->fd, spent[i], e) < 0)
			return -1;
	return record_has(r, RECORD_HELD) ? 0 : record_remove(r, e);
}

/* Its terms go last, so that it can be found again if we are killed. */
int record_remove(const struct record *r, struct err *e)
{
	AUTO(closep) int all = home_subfolder(r->home->fd, WORKSPACES, e);

	if (all < 0 || file_write(r->fd, FINISHED, S(""), 0600, e) < 0 ||
	    subids_remove(r->fd, VIEW_WRITTEN, e) < 0 ||
	    subids_remove(r->fd, WORKSPACE_DISK, e) < 0)
		return -1;
	return subids_remove(all, r->id, e);
}
