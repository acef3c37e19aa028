#include "sandbox/snapshot.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "wire/snapshot.h"

struct request {
	enum snapshot_verb verb;
	const char *id, *other; /* may be NULL */
	int folder;		/* or SPAWN_NULL */
};

/* One run of the program. */
struct errand {
	struct child child;
	int file;
	size_t request_len;
};

#define ERRAND_NONE ((struct errand){.child.pidfd = -1, .file = -1})

struct snapshot_call {
	struct errand errand;
	struct watch exited;
	struct timer deadline;
	struct err why; /* to report when the deadline comes */
	snapshot_done *on_done;
	void *owner;
};

static void errand_fini(struct errand *r)
{
	child_kill(&r->child);
	child_reap(&r->child);
	closep(&r->file);
}

static int errand_start(struct errand *r, const struct vault_access *access,
			struct request q, struct err *e)
{
	const char *texts[] = {access->home, access->master_key_file,
			       access->tenant, q.id, q.other};
	AUTO(buf_fini) struct buf out = buf_new(SNAPSHOT_REQUEST_MAX);
	char pid[16];

	buf_be32(&out, SNAPSHOT_PROTOCOL);
	buf_u8(&out, (uint8_t)q.verb);
	for (size_t i = 0; i < ARRAY_LEN(texts); i++)
		buf_str16(&out, slice_str(texts[i]));
	if (out.bad)
		return err_set(e, ERR_INVALID, "a snapshot's id is too long");
	r->request_len = buf_len(&out);
	r->file = memfd_create(SNAPSHOT_PROGRAM, MFD_CLOEXEC);
	if (r->file < 0)
		return err_sys(e, "make a request for " SNAPSHOT_PROGRAM);
	if (fd_write_all(r->file, buf_slice(&out), e) < 0)
		return -1;

	const int fds[] = {
		SPAWN_NULL,
		SPAWN_NULL,
		STDERR_FILENO,
		[SNAPSHOT_FD_CALL] = r->file,
		[SNAPSHOT_FD_FOLDER] = q.folder,
	};
	snprintf(pid, sizeof(pid), "%d", getpid());
	if (spawn((const char *[]){SNAPSHOT_PROGRAM, SNAPSHOT_CALL, pid, NULL},
		  fds, ARRAY_LEN(fds), &r->child, e) == 0)
		return 0;
	e->code = ERR_FAILED; /* it is not the snapshot that is missing */
	return -1;
}

static int read_failure(struct reader *in, struct err *e)
{
	uint8_t code = rd_u8(in);
	uint16_t sys = rd_be16(in);
	struct slice text = rd_str16(in);

	err_fill(e, code <= ERR_UNAVAILABLE ? code : ERR_FAILED, "%.*s",
		 SLICE_FMT(text));
	e->sys = sys;
	return -1;
}

/* Once the program has exited. Leaves the verb's fields in *fields. */
static int errand_finish(struct errand *r, struct buf *fields, struct err *e)
{
	int status = child_reap(&r->child);

	if (lseek(r->file, (off_t)r->request_len, SEEK_SET) < 0)
		return err_sys(e, "read the answer of " SNAPSHOT_PROGRAM);
	if (fd_read_all(r->file, fields, e) < 0)
		return err_wrap(e, "the answer of " SNAPSHOT_PROGRAM);
	if (status > 0 || buf_len(fields) == 0)
		return err_set(e, ERR_FAILED,
			       SNAPSHOT_PROGRAM
			       " ended with status %d before it had finished",
			       status);

	struct reader in = rd_new(buf_slice(fields));
	if (rd_u8(&in) != 0)
		return read_failure(&in, e);
	buf_consume(fields, 1);
	return 0;
}

static int malformed(struct err *e)
{
	return err_set(e, ERR_FAILED,
		       "the answer of " SNAPSHOT_PROGRAM " is malformed");
}

static int read_info(const struct buf *fields, struct snapshot_info *out,
		     struct err *e)
{
	struct reader in = rd_new(buf_slice(fields));

	out->size_bytes = rd_be64(&in);
	out->stored_bytes = rd_be64(&in);
	out->was_whole = rd_u8(&in);
	return rd_done(&in) ? 0 : malformed(e);
}

static int too_slow(struct err *e)
{
	return err_set(e, ERR_TIMEOUT,
		       SNAPSHOT_PROGRAM " did not finish within %d minutes",
		       SNAPSHOT_CALL_MS / 60000);
}

static void call_end(struct snapshot_call *c)
{
	watch_stop(&c->exited);
	timer_stop(&c->deadline);
	errand_fini(&c->errand);
}

static void on_exited(struct watch *w, UNUSED int events)
{
	struct snapshot_call *c = CONTAINER_OF(w, struct snapshot_call, exited);
	AUTO(buf_fini) struct buf fields = buf_new(SNAPSHOT_ANSWER_MAX);
	struct snapshot_info info;
	struct err e;

	watch_stop(w);
	bool ok = errand_finish(&c->errand, &fields, &e) == 0 &&
		  read_info(&fields, &info, &e) == 0;
	call_end(c);
	c->on_done(c->owner, ok ? &info : NULL, ok ? NULL : &e);
}

static void on_deadline(struct timer *t)
{
	struct snapshot_call *c =
		CONTAINER_OF(t, struct snapshot_call, deadline);
	struct err why = c->why; /* the handler may free c, then read this */

	call_end(c);
	c->on_done(c->owner, NULL, &why);
}

static struct snapshot_call *call_start(struct loop *loop,
					const struct vault_access *access,
					struct request q,
					snapshot_done *on_done, void *owner)
{
	struct snapshot_call *c = NEW(struct snapshot_call);

	c->errand = ERRAND_NONE;
	c->on_done = on_done;
	c->owner = owner;
	timer_init(&c->deadline, loop, on_deadline);
	if (errand_start(&c->errand, access, q, &c->why) < 0) {
		timer_start(&c->deadline, 0);
		return c;
	}
	too_slow(&c->why);
	timer_start(&c->deadline, SNAPSHOT_CALL_MS);
	watch_init(&c->exited, loop, c->errand.child.pidfd, on_exited);
	watch_set(&c->exited, WATCH_READ);
	return c;
}

struct snapshot_call *snapshot_save(struct loop *loop,
				    const struct vault_access *access,
				    const char *id, const char *parent,
				    int capture, snapshot_done *on_done,
				    void *owner)
{
	struct request q = {SNAPSHOT_SAVE, id, parent, capture};

	return call_start(loop, access, q, on_done, owner);
}

struct snapshot_call *snapshot_load(struct loop *loop,
				    const struct vault_access *access,
				    const char *id, const char *without,
				    int folder, snapshot_done *on_done,
				    void *owner)
{
	struct request q = {SNAPSHOT_LOAD, id, without, folder};

	return call_start(loop, access, q, on_done, owner);
}

void snapshot_call_free(struct snapshot_call *c)
{
	if (c == NULL)
		return;
	call_end(c);
	free(c);
}

static int ask(const struct vault_access *access, struct request q,
	       struct buf *fields, struct err *e)
{
	AUTO(errand_fini) struct errand r = ERRAND_NONE;
	int ready = 0;

	*fields = buf_new(SNAPSHOT_ANSWER_MAX);
	if (errand_start(&r, access, q, e) < 0)
		return -1;
	do
		ready = poll(&(struct pollfd){r.child.pidfd, POLLIN}, 1,
			     SNAPSHOT_CALL_MS);
	while (ready < 0 && errno == EINTR);
	if (ready < 0)
		return err_sys(e, "wait for " SNAPSHOT_PROGRAM);
	return ready == 0 ? too_slow(e) : errand_finish(&r, fields, e);
}

int snapshot_load_wait(const struct vault_access *access, const char *id,
		       const char *without, int folder, struct err *e)
{
	AUTO(buf_fini) struct buf fields = {0};
	struct request q = {SNAPSHOT_LOAD, id, without, folder};

	return ask(access, q, &fields, e);
}

int snapshot_stat(const struct vault_access *access, const char *id,
		  struct snapshot_info *out, struct err *e)
{
	AUTO(buf_fini) struct buf fields = {0};
	struct request q = {SNAPSHOT_STAT, id, NULL, SPAWN_NULL};

	if (ask(access, q, &fields, e) < 0)
		return -1;
	return read_info(&fields, out, e);
}

int snapshot_remove(const struct vault_access *access, const char *id,
		    struct err *e)
{
	AUTO(buf_fini) struct buf fields = {0};
	struct request q = {SNAPSHOT_REMOVE, id, NULL, SPAWN_NULL};

	return ask(access, q, &fields, e);
}

int snapshot_list(const struct vault_access *access,
		  void (*visit)(void *arg, const char *id,
				uint64_t saved_at_ms),
		  void *arg, struct err *e)
{
	AUTO(buf_fini) struct buf fields = {0};
	struct request q = {SNAPSHOT_LIST, NULL, NULL, SPAWN_NULL};
	char id[SNAPSHOT_ID_LEN + 1];

	if (ask(access, q, &fields, e) < 0)
		return -1;
	for (struct reader in = rd_new(buf_slice(&fields)); rd_more(&in);) {
		struct slice name = rd_str8(&in);
		uint64_t saved_at_ms = rd_be64(&in);

		if (in.bad || !slice_to_str(name, id, sizeof(id)))
			return malformed(e);
		visit(arg, id, saved_at_ms);
	}
	return 0;
}

int snapshot_collect(const struct vault_access *access, bool thorough,
		     struct snapshot_collected *out, struct err *e)
{
	AUTO(buf_fini) struct buf fields = {0};
	struct request q = {SNAPSHOT_COLLECT, NULL,
			    thorough ? "thorough" : NULL, SPAWN_NULL};

	if (ask(access, q, &fields, e) < 0)
		return -1;
	if (out == NULL)
		return 0;

	struct reader in = rd_new(buf_slice(&fields));
	out->freed_bytes = rd_be64(&in);
	out->busy = rd_be64(&in);
	return rd_done(&in) ? 0 : malformed(e);
}
