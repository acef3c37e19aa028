#include "workspace/carry.h"

#include <stdio.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "workspace/ledger.h"
#include "workspace/stream.h"

#define DRAFT WORKSPACE_CARRIED ".new"

struct carrier {
	struct stream in;
	struct writer out;
	struct entry *entry;
	uint64_t since_ns;
	int left_out;
};

static void carrier_fini(struct carrier *c)
{
	stream_fini(&c->in);
	writer_fini(&c->out);
	free(c->entry);
}

static int carry_leaf(struct carrier *c, int host, struct err *e)
{
	const struct entry *n = c->entry;
	struct stat st;

	if (host >= 0 &&
	    fstatat(host, n->name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
	    S_ISREG(st.st_mode) && ledger_ctime(&st) >= c->since_ns) {
		c->left_out++;
		return 0;
	}
	return writer_leaf(&c->out, n, c->in.scratch, e);
}

/* `above` is the host's folder that has this one, or -1. */
/* NOLINTNEXTLINE(misc-no-recursion): at most ARCHIVE_DEPTH_MAX deep */
static int carry_folder(struct carrier *c, int above, struct err *e)
{
	struct entry *n = c->entry;
	/* An opaque one has nothing of the host's to show instead. */
	AUTO(closep)
	int host = above < 0 || n->opaque
			   ? -1
			   : openat(above, n->name, O_PATH | DIR_OPEN);

	writer_folder(&c->out, n->name, n->opaque);
	while (stream_next(&c->in, n, e) == 0) {
		if (n->kind == ITEM_END) {
			writer_end(&c->out, &n->st);
			return 0;
		}
		if ((n->kind == ITEM_FOLDER ? carry_folder(c, host, e)
					    : carry_leaf(c, host, e)) < 0)
			break;
	}
	return -1;
}

static int carry_some(const struct record *last, const struct record *r,
		      struct err *e)
{
	AUTO(closep) int host = open(r->terms.path, O_PATH | DIR_OPEN);
	AUTO(closep)
	int held = openat(last->fd, RECORD_HELD, O_RDONLY | O_CLOEXEC);
	AUTO(closep)
	int draft = openat(r->fd, DRAFT,
			   O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (host < 0 || held < 0 || draft < 0)
		return err_sys(e, "carry over what was held back");

	AUTO(closep) int scratch = record_scratch(r, e);
	AUTO(carrier_fini)
	struct carrier c = {stream_new(held, scratch), writer_new(draft),
			    NEW(struct entry), last->terms.started_ns};

	if (scratch < 0 || stream_next(&c.in, c.entry, e) < 0 ||
	    carry_folder(&c, host, e) < 0 || writer_flush(&c.out, e) < 0)
		return err_wrap(e, "carry over what was held back");
	if (c.left_out == 0)
		unlinkat(r->fd, DRAFT, 0);
	else if (renameat(r->fd, DRAFT, r->fd, WORKSPACE_CARRIED) < 0)
		return err_sys(e, "carry over what was held back");
	return c.left_out;
}

int carry_over(const struct record *last, const struct record *r, struct err *e)
{
	/* With :discard, the changes are the sandbox's work and stay on top. */
	int left_out = r->terms.mode == WORKSPACE_WRITE_BACK
			       ? carry_some(last, r, e)
			       : 0;

	if (left_out == 0 &&
	    linkat(last->fd, RECORD_HELD, r->fd, WORKSPACE_CARRIED, 0) < 0)
		return err_sys(e, "carry over what was held back");
	return left_out;
}
