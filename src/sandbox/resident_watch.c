/* Following a resident keeper to its end. */
#include "sandbox/resident.h"

#include <errno.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/mem.h"
#include "wire/channel.h"
#include "wire/control.h"

#define STOP_GRACE_MS 10000
#define GIVE_BACK_MS 1800000
#define RETRY_MS 50
#define STATUS_MAX (16 * KIB)

struct resident_watch {
	struct loop *loop;
	int home;
	char id[SANDBOX_ID_LEN + 1];
	uint32_t incarnation;
	const struct resident_watch_ops *ops;
	void *owner;

	struct channel *channel;
	struct child keeper; /* ours to reap, or another's */
	struct watch exit;
	struct timer retry, grace;
	bool stopping, reprieved, killed;
	struct resident_status status;
};

static bool is_final(const struct resident_status *s)
{
	return s->state == RESIDENT_STOPPED || s->state == RESIDENT_FAILED;
}

static bool read_last_status(int folder, uint32_t incarnation,
			     struct resident_status *out)
{
	AUTO(buf_fini) struct buf bytes = buf_new(STATUS_MAX);
	struct resident_status last;
	struct err ignored;

	if (file_read(folder, FOLDER_END, &bytes, &ignored) < 0)
		return false;
	struct reader r = rd_new(buf_slice(&bytes));
	resident_get_status(&r, &last);
	if (r.bad || !is_final(&last) || last.incarnation != incarnation)
		return false;
	*out = last;
	return true;
}

/* For a keeper that has not said how it ended. False if it may still live. */
static bool find_end(struct resident_watch *w)
{
	AUTO(folder_close) struct folder folder = {.fd = -1};
	struct folder_start last;
	struct err e;

	if (folder_find(w->home, w->id, &folder, &e) < 0 &&
	    e.code != ERR_NOT_FOUND)
		return false;
	/* In this order: a keeper writes its end, then lets go. */
	if (folder.fd >= 0 && folder_is_held(&folder))
		return false;
	if (folder.fd < 0 || !folder_last_start(folder.fd, &last) ||
	    last.incarnation < w->incarnation) {
		err_fill(&e, ERR_NOT_FOUND, "nothing is left of the sandbox");
	} else if (read_last_status(folder.fd, last.incarnation, &w->status)) {
		w->status.rebooted = last.before_reboot && !w->status.planned;
		return true;
	} else {
		w->status.rebooted = last.before_reboot;
		err_fill(&e, ERR_FAILED, "%s",
			 last.before_reboot
				 ? "the host was rebooted"
				 : "the sandbox's keeper was killed");
		e.sys = EOWNERDEAD;
	}
	w->status.state = w->killed ? RESIDENT_STOPPED : RESIDENT_FAILED;
	w->status.cause = e;
	return true;
}

/* The connection has closed, or could not be made. */
static void conclude(struct resident_watch *w)
{
	if (!is_final(&w->status) && !find_end(w)) {
		timer_start(&w->retry, RETRY_MS);
		return;
	}
	struct resident_status last = w->status;

	timer_stop(&w->grace);
	w->stopping = true;
	w->ops->on_end(w->owner, &last);
}

static void on_keeper_exit(struct watch *exit, UNUSED int events)
{
	struct resident_watch *w =
		CONTAINER_OF(exit, struct resident_watch, exit);

	watch_stop(exit);
	child_reap(&w->keeper);
	conclude(w);
}

static void on_close(void *owner, const struct err *e)
{
	struct resident_watch *w = owner;

	channel_free(TAKE(w->channel));
	if (w->keeper.pidfd < 0) {
		conclude(w);
	} else if (e != NULL && e->sys != 0) {
		timer_start(&w->retry, RETRY_MS); /* our fault, not its end */
	} else {
		watch_init(&w->exit, w->loop, w->keeper.pidfd, on_keeper_exit);
		watch_set(&w->exit, WATCH_READ);
	}
}

static int on_keeper(void *owner, struct frame *f, UNUSED struct err *e)
{
	struct resident_watch *w = owner;

	if (w->keeper.pidfd < 0)
		w->keeper.pidfd = TAKE_FD(f->fd);
	if (w->killed)
		child_kill(&w->keeper);
	return 0;
}

static int on_status(void *owner, struct frame *f, struct err *e)
{
	struct resident_watch *w = owner;
	struct resident_status now;

	resident_get_status(&f->body, &now);
	if (f->body.bad)
		return err_set(e, ERR_INVALID, "the status is malformed");
	if (now.incarnation < w->incarnation)
		return 0;
	bool running = now.state == RESIDENT_RUNNING;
	bool began = running && w->status.state == RESIDENT_STARTING;
	bool changed = running ? now.frozen != w->status.frozen
			       : !is_final(&now) && now.prepared;

	w->status = now;
	if (began && w->ops->on_running != NULL)
		w->ops->on_running(w->owner, &now);
	else if (!began && changed && w->ops->on_change != NULL)
		w->ops->on_change(w->owner, &now);
	return 0;
}

static void send_stop(struct resident_watch *w)
{
	if (w->stopping && w->channel != NULL)
		channel_send(w->channel, CONTROL_STOP, S(""));
}

static void open_channel(struct resident_watch *w, int fd)
{
	static const struct frame_rule answers[] = {
		{CONTROL_KEEPER, true, on_keeper},
		{CONTROL_STATUS, false, on_status},
	};
	static const struct channel_ops ops = {
		.rules = answers,
		.nrules = ARRAY_LEN(answers),
		.max_body = STATUS_MAX,
		.max_queue = KIB,
		.on_close = on_close,
	};

	w->channel = channel_new(w->loop, fd, &ops, w);
}

static void connect_keeper(struct resident_watch *w)
{
	uint8_t room[4];
	struct buf body = buf_over(room, sizeof(room));
	struct err e;
	int fd = folder_connect(w->home, w->id, &e);

	if (fd < 0 && e.code == ERR_UNAVAILABLE) {
		on_close(w, NULL);
	} else if (fd < 0) {
		timer_start(&w->retry, RETRY_MS);
	} else {
		open_channel(w, fd);
		buf_be32(&body, CONTROL_VERSION);
		channel_send(w->channel, CONTROL_WATCH, buf_slice(&body));
		send_stop(w);
	}
}

static void on_retry(struct timer *t)
{
	connect_keeper(CONTAINER_OF(t, struct resident_watch, retry));
}

static void on_grace_over(struct timer *t)
{
	struct resident_watch *w =
		CONTAINER_OF(t, struct resident_watch, grace);

	if (w->status.gives_back && !TAKE_LEAVING(w->reprieved, true)) {
		timer_start(t, GIVE_BACK_MS);
		return;
	}
	w->killed = true;
	child_kill(&w->keeper);
}

struct resident_watch *resident_watch(const struct resident *r,
				      struct resident_launch *launch,
				      const struct resident_watch_ops *ops,
				      void *owner)
{
	struct resident_watch *w = NEW(struct resident_watch);

	w->loop = r->loop;
	w->home = r->home;
	snprintf(w->id, sizeof(w->id), "%s", r->id);
	w->incarnation = w->status.incarnation = r->incarnation;
	w->ops = ops;
	w->owner = owner;
	w->keeper.pidfd = -1;
	timer_init(&w->retry, r->loop, on_retry);
	timer_init(&w->grace, r->loop, on_grace_over);
	if (launch != NULL && launch->fd >= 0) {
		w->keeper.pidfd = TAKE_FD(launch->keeper.pidfd);
		open_channel(w, TAKE_FD(launch->fd));
	} else {
		timer_start(&w->retry, 0);
	}
	return w;
}

void resident_stop(struct resident_watch *w)
{
	if (w->stopping)
		return;
	w->stopping = true;
	timer_start(&w->grace, STOP_GRACE_MS);
	send_stop(w);
}

void resident_watch_free(struct resident_watch *w)
{
	if (w == NULL)
		return;
	channel_free(w->channel);
	watch_stop(&w->exit);
	timer_stop(&w->retry);
	timer_stop(&w->grace);
	closep(&w->keeper.pidfd);
	free(w);
}
