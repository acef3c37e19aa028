#include "server/volumes/errand.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/spawn.h"

#define UNSENT_ENOUGH (256 * KIB)
#define UNSENT_MAX (2 * (UNSENT_ENOUGH + HTTP_UNPAUSED_MAX))
#define LEAVE_MS 120000
#define DESERTED_MAX 32

struct volume_errand {
	const struct service_ops *ops; /* NULL once it has ended */
	void *owner;
	int fd;
	struct watch io;
	struct buf unsent;
	char *tenant;
	bool paused, wants_drain;
	bool finished; /* the program has said its last */
	struct record_reader records;
	struct timer silence; /* and at last, the wait for its exit */
	struct child program;
	struct watch exit;
	LIST_ENTRY(volume_errand) link;
};

static LIST_HEAD(, volume_errand) leaving;

static void disconnect(struct volume_errand *r)
{
	r->ops = NULL;
	watch_stop(&r->io);
	timer_stop(&r->silence);
	closep(&r->fd);
	buf_fini(&r->unsent);
}

static void end(struct volume_errand *r, const struct service_failure *f)
{
	const struct service_ops *ops = r->ops;

	disconnect(r);
	ops->on_end(r->owner, f);
}

static void fail(struct volume_errand *r, enum api_error kind, const char *why)
{
	struct service_failure f = {kind};

	err_fill(&f.cause, ERR_FAILED, "%s", why);
	end(r, &f);
}

static void note_progress(struct volume_errand *r)
{
	timer_start(&r->silence, SERVICE_SILENCE_MS);
	watch_set(&r->io, (r->paused ? 0 : WATCH_READ) |
				  (buf_len(&r->unsent) > 0 ? WATCH_WRITE : 0));
}

static void on_silence(struct timer *t)
{
	struct volume_errand *r =
		CONTAINER_OF(t, struct volume_errand, silence);

	if (r->ops != NULL)
		fail(r, API_UNAVAILABLE, "the transfer has stalled");
	else
		child_kill(&r->program);
}

static int take_record(struct volume_errand *r, struct record *record)
{
	struct service_failure f;

	if (record->type != RECORD_DONE && record->type != RECORD_FAILED)
		return r->ops->on_record(r->owner, record);
	r->finished = true;
	if (record->type == RECORD_FAILED)
		f = service_read_failure(&record->body);
	end(r, record->type == RECORD_FAILED ? &f : NULL);
	return 0;
}

static void hear(struct volume_errand *r)
{
	uint8_t room[64 * KIB];
	ssize_t n = recv(r->fd, room, sizeof(room), MSG_DONTWAIT);
	struct slice data = slice_of(room, (size_t)MAX(n, 0));
	struct record record;
	struct err e;

	if (n == 0 || (n < 0 && errno != EAGAIN && errno != EINTR))
		fail(r, API_INTERNAL, "the work on the volume has ended early");
	while (r->ops != NULL) {
		int got = record_read(&r->records, &data, &record, &e);

		if (got == 0)
			return;
		if ((got < 0 || take_record(r, &record) < 0) && r->ops != NULL)
			fail(r, API_INTERNAL,
			     "the volume's answer is malformed");
	}
}

static void tell(struct volume_errand *r)
{
	struct slice data = buf_slice(&r->unsent);
	ssize_t n =
		send(r->fd, data.ptr, data.len, MSG_DONTWAIT | MSG_NOSIGNAL);

	/* One that no longer listens has said why. */
	if (n < 0 && errno != EAGAIN && errno != EINTR)
		n = (ssize_t)data.len;
	buf_consume(&r->unsent, (size_t)MAX(n, 0));
	if (buf_len(&r->unsent) == 0 && TAKE_LEAVING(r->wants_drain, false))
		r->ops->on_drain(r->owner);
}

static void on_ready(struct watch *w, int events)
{
	struct volume_errand *r = CONTAINER_OF(w, struct volume_errand, io);

	if (events & WATCH_READ)
		hear(r);
	if (r->ops != NULL && events & WATCH_WRITE)
		tell(r);
	if (r->ops != NULL && r->unsent.bad)
		fail(r, API_TOO_LARGE, "the upload has come too fast");
	if (r->ops != NULL)
		note_progress(r);
}

bool volume_errands_have_room(const char *tenant)
{
	const struct volume_errand *r;
	size_t deserted = 0;

	LIST_FOREACH(r, &leaving, link)
		deserted += !r->finished && strcmp(r->tenant, tenant) == 0;
	return deserted < DESERTED_MAX;
}

int volume_errand_start(struct loop *loop, const char *tenant,
			const char *const *argv, const struct service_ops *ops,
			void *owner, struct volume_errand **out, struct err *e)
{
	struct child program;
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return err_sys(e, "make a socket pair");
	AUTO(closep) int ours = pair[0];
	AUTO(closep) int theirs = pair[1];
	const int fds[] = {theirs, theirs, SPAWN_NULL};

	if (spawn(argv, fds, ARRAY_LEN(fds), &program, e) < 0)
		return -1;

	struct volume_errand *r = *out = NEW(struct volume_errand);
	*r = (struct volume_errand){ops,
				    owner,
				    TAKE_FD(ours),
				    .tenant = xstrdup(tenant),
				    .unsent = buf_new(UNSENT_MAX),
				    .program = program};
	watch_init(&r->io, loop, r->fd, on_ready);
	timer_init(&r->silence, loop, on_silence);
	note_progress(r);
	return 0;
}

static void forget(struct volume_errand *r)
{
	LIST_REMOVE(r, link);
	watch_stop(&r->exit);
	timer_stop(&r->silence);
	closep(&r->program.pidfd);
	record_reader_fini(&r->records);
	free(r->tenant);
	free(r);
}

static void on_program_exit(struct watch *w, UNUSED int events)
{
	struct volume_errand *r = CONTAINER_OF(w, struct volume_errand, exit);

	watch_stop(w);
	child_reap(&r->program);
	forget(r);
}

void volume_errand_free(struct volume_errand *r)
{
	if (r == NULL)
		return;
	disconnect(r);
	LIST_INSERT_HEAD(&leaving, r, link);
	watch_init(&r->exit, r->silence.loop, r->program.pidfd,
		   on_program_exit);
	watch_set(&r->exit, WATCH_READ);
	timer_start(&r->silence, LEAVE_MS);
}

void volume_errands_abandon(void)
{
	for (struct volume_errand *r = LIST_FIRST(&leaving), *next; r != NULL;
	     r = next) {
		next = LIST_NEXT(r, link);
		forget(r);
	}
}

bool volume_errand_send(struct volume_errand *r, enum record_type type,
			struct slice body)
{
	if (r->ops == NULL)
		return true;
	record_put(&r->unsent, type, body);
	r->wants_drain |= buf_len(&r->unsent) >= UNSENT_ENOUGH;
	note_progress(r);
	return !r->wants_drain;
}

void volume_errand_pause(struct volume_errand *r, bool paused)
{
	r->paused = paused;
	if (r->ops != NULL)
		note_progress(r);
}
