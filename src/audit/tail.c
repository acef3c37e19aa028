#include "audit/tail.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "audit/filter.h"

#define TRIES_MAX 3

struct pass {
	struct audit_tail *tail;
	int dir;
	struct stat before;
	unsigned tries;
	bool overtaken;
	int (*visit)(void *arg, const struct audit_record *r, struct err *e);
	void *arg;
};

/* All zero for the moment in which there is no such file. */
static struct stat look(int dir)
{
	struct stat st;

	if (fstatat(dir, AUDIT_FILE, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return (struct stat){0};
	return st;
}

void audit_tail_keep_last(struct audit_tail *t, int dir, uint64_t count)
{
	uint64_t last = audit_log_last(dir);

	t->after = MAX(t->after, last - MIN(count, last));
}

static int on_record(void *arg, const struct audit_record *r, struct err *e)
{
	struct pass *p = arg;

	/* A line that is being written shows as a loss with an old number. */
	if (r->seq <= p->tail->after)
		return 0;
	/* A rotation under the reader makes a gap that is not in the files. */
	p->overtaken = p->tries < TRIES_MAX && audit_is_loss(r) &&
		       look(p->dir).st_ino != p->before.st_ino;
	if (p->overtaken || p->visit(p->arg, r, e) < 0)
		return -1;
	p->tail->after = r->seq;
	return 0;
}

bool audit_tail_is_behind(const struct audit_tail *t, int dir)
{
	struct stat now = look(dir);

	return t->inode == 0 || now.st_ino != t->inode ||
	       now.st_size != t->size;
}

int audit_tail_read(struct audit_tail *t, int dir,
		    int (*visit)(void *arg, const struct audit_record *r,
				 struct err *e),
		    void *arg, struct err *e)
{
	struct pass p = {t, dir, .visit = visit, .arg = arg};

	if (!audit_tail_is_behind(t, dir))
		return 0;
	for (p.tries = 1;; p.tries++) {
		p.before = look(dir);
		p.overtaken = false;
		if (audit_log_read_after(dir, t->after, on_record, &p, e) == 0)
			break;
		if (!p.overtaken)
			return -1;
	}
	t->inode = p.before.st_ino;
	t->size = p.before.st_size;
	return 0;
}
