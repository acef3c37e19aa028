#include "base/loop.h"

#include "base/mem.h"

struct loop {
	struct ev_loop *ev;
	ev_prepare before_sleep;
	TAILQ_HEAD(, deferred) deferred;
};

static void run_deferred(struct loop *loop)
{
	while (!TAILQ_EMPTY(&loop->deferred)) {
		struct deferred *d = TAILQ_FIRST(&loop->deferred);

		deferred_cancel(d);
		d->run(d);
	}
}

static void on_before_sleep(UNUSED struct ev_loop *ev, ev_prepare *p,
			    UNUSED int events)
{
	struct loop *loop = CONTAINER_OF(p, struct loop, before_sleep);

	run_deferred(loop);
	ev_prepare_stop(loop->ev, p);
}

struct loop *loop_new(void)
{
	struct loop *loop = NEW(struct loop);

	/* Not libev's default loop, which would reap every child. */
	loop->ev = ev_loop_new(EVBACKEND_EPOLL | EVFLAG_NOENV);
	REQUIRE(loop->ev != NULL);
	ev_prepare_init(&loop->before_sleep, on_before_sleep);
	TAILQ_INIT(&loop->deferred);
	return loop;
}

void loop_free(struct loop *loop)
{
	if (loop == NULL)
		return;
	run_deferred(loop);
	ev_loop_destroy(loop->ev);
	free(loop);
}

void loop_run(struct loop *loop)
{
	ev_run(loop->ev, 0);
}

void loop_stop(struct loop *loop)
{
	ev_break(loop->ev, EVBREAK_ALL);
}

void loop_poll(struct loop *loop)
{
	ev_run(loop->ev, EVRUN_NOWAIT);
	run_deferred(loop);
}

void loop_refresh(struct loop *loop)
{
	ev_now_update(loop->ev);
}

uint64_t loop_now_ms(const struct loop *loop)
{
	return (uint64_t)(ev_now(loop->ev) * 1000);
}

void loop_defer(struct loop *loop, struct deferred *d,
		void (*run)(struct deferred *d))
{
	d->run = run;
	if (d->loop != NULL)
		return;
	d->loop = loop;
	TAILQ_INSERT_TAIL(&loop->deferred, d, link);
	ev_prepare_start(loop->ev, &loop->before_sleep);
}

void deferred_cancel(struct deferred *d)
{
	struct loop *loop = TAKE(d->loop);

	if (loop != NULL)
		TAILQ_REMOVE(&loop->deferred, d, link);
}

static void on_ev_io(UNUSED struct ev_loop *ev, ev_io *io, int events)
{
	struct watch *w = CONTAINER_OF(io, struct watch, ev);

	w->on_ready(w, events & (WATCH_READ | WATCH_WRITE));
}

void watch_init(struct watch *w, struct loop *loop, int fd,
		void (*on_ready)(struct watch *w, int events))
{
	ev_io_init(&w->ev, on_ev_io, fd, 0);
	w->loop = loop;
	w->on_ready = on_ready;
}

void watch_set(struct watch *w, int events)
{
	int current = w->ev.events & (WATCH_READ | WATCH_WRITE);

	if (ev_is_active(&w->ev) && current == events)
		return;
	watch_stop(w);
	if (events != 0) {
		ev_io_modify(&w->ev, events);
		ev_io_start(w->loop->ev, &w->ev);
	}
}

void watch_stop(struct watch *w)
{
	if (w->loop != NULL)
		ev_io_stop(w->loop->ev, &w->ev);
}

static void on_ev_timer(UNUSED struct ev_loop *ev, ev_timer *timer,
			UNUSED int events)
{
	struct timer *t = CONTAINER_OF(timer, struct timer, ev);

	t->on_expire(t);
}

void timer_init(struct timer *t, struct loop *loop,
		void (*on_expire)(struct timer *t))
{
	ev_init(&t->ev, on_ev_timer);
	t->loop = loop;
	t->on_expire = on_expire;
}

void timer_start(struct timer *t, uint64_t after_ms)
{
	timer_stop(t);
	ev_timer_set(&t->ev, (double)after_ms / 1000, 0);
	ev_timer_start(t->loop->ev, &t->ev);
}

void timer_stop(struct timer *t)
{
	if (t->loop != NULL)
		ev_timer_stop(t->loop->ev, &t->ev);
}

bool timer_running(const struct timer *t)
{
	return ev_is_active(&t->ev) || ev_is_pending(&t->ev);
}

uint64_t timer_left_ms(const struct timer *t)
{
	ev_timer copy = t->ev;
	double left_ms = ev_timer_remaining(t->loop->ev, &copy) * 1000;

	return (uint64_t)MIN(MAX(left_ms, 0), (double)INT64_MAX);
}

static void on_ev_signal(UNUSED struct ev_loop *ev, ev_signal *signal,
			 UNUSED int events)
{
	struct sigwatch *s = CONTAINER_OF(signal, struct sigwatch, ev);

	s->on_signal(s, signal->signum);
}

void sigwatch_start(struct sigwatch *s, struct loop *loop, int signo,
		    void (*on_signal)(struct sigwatch *s, int signo))
{
	ev_signal_init(&s->ev, on_ev_signal, signo);
	s->loop = loop;
	s->on_signal = on_signal;
	ev_signal_start(loop->ev, &s->ev);
}

void sigwatch_stop(struct sigwatch *s)
{
	if (s->loop != NULL)
		ev_signal_stop(s->loop->ev, &s->ev);
}
