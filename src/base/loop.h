/*
 * The event loop: one to a process, and nothing on it blocks. Watchers are
 * embedded in their owners, who find themselves with CONTAINER_OF. Stopping is
 * synchronous, and harmless when idle or zeroed.
 */
#pragma once

#include <ev.h>
#include <sys/queue.h>

#include "base/cdefs.h"

struct loop;

MUST_CHECK struct loop *loop_new(void);
void loop_free(struct loop *loop);

/* Runs until loop_stop(), or until nothing is left to wait for. */
void loop_run(struct loop *loop);
void loop_stop(struct loop *loop);
/* One turn that does not wait. */
void loop_poll(struct loop *loop);

/* After blocking: timers count from now, and not from when the turn began. */
void loop_refresh(struct loop *loop);

/* The wall clock when this turn began. */
uint64_t loop_now_ms(const struct loop *loop);

/* Work for after the current callbacks and before the loop next sleeps. */
struct deferred {
	TAILQ_ENTRY(deferred) link;
	struct loop *loop; /* set while queued */
	void (*run)(struct deferred *d);
};

/* Runs in the order queued. Queueing twice runs once. run may free d. */
void loop_defer(struct loop *loop, struct deferred *d,
		void (*run)(struct deferred *d));
void deferred_cancel(struct deferred *d);

enum {
	WATCH_READ = EV_READ,
	WATCH_WRITE = EV_WRITE
};

/* Level-triggered readiness of a descriptor, which the watch does not own. */
struct watch {
	ev_io ev;
	struct loop *loop;
	void (*on_ready)(struct watch *w, int events);
};

void watch_init(struct watch *w, struct loop *loop, int fd,
		void (*on_ready)(struct watch *w, int events));
/* Waits for exactly these events from now on. */
void watch_set(struct watch *w, int events);
void watch_stop(struct watch *w);

struct timer {
	ev_timer ev;
	struct loop *loop;
	void (*on_expire)(struct timer *t);
};

void timer_init(struct timer *t, struct loop *loop,
		void (*on_expire)(struct timer *t));
/* Fires once, after_ms from now, replacing any earlier deadline. */
void timer_start(struct timer *t, uint64_t after_ms);
void timer_stop(struct timer *t);
bool timer_running(const struct timer *t);
/* Of one that is running. */
uint64_t timer_left_ms(const struct timer *t);

struct sigwatch {
	ev_signal ev;
	struct loop *loop;
	void (*on_signal)(struct sigwatch *s, int signo);
};

void sigwatch_start(struct sigwatch *s, struct loop *loop, int signo,
		    void (*on_signal)(struct sigwatch *s, int signo));
void sigwatch_stop(struct sigwatch *s);
