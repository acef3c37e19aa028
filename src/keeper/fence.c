#include "keeper/fence.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <time.h>

#include "base/mem.h"
#include "keeper/keeper_state.h"
#include "sandbox/node_lease.h"

#define POLL_NS 100000000

struct fence {
	struct keeper *keeper;
	int home;
	char term[NODE_TERM_SIZE];
	struct timer check;

	/* The loop may block for longer than a lease, as when it saves memory.
	 */
	pthread_t prolonger;
	bool has_prolonger;
	pthread_mutex_t lock; /* for the rest */
	pthread_cond_t wake;
	timer_t killer;
	struct node_lease lease; /* the last that was ours */
	bool armed, leaving;
};

enum standing {
	STANDING_GOOD,
	STANDING_LAPSED,
	STANDING_OVER,
};

static struct timespec time_of(uint64_t ms)
{
	return (struct timespec){(time_t)(ms / 1000),
				 (long)(ms % 1000) * 1000000};
}

/* These two need the lock. */
static void set_killer(struct fence *f, bool armed)
{
	const struct itimerspec when = {
		.it_value = time_of(
			armed ? f->lease.until_ms + f->lease.grace_ms : 0)};

	f->armed = armed;
	REQUIRE(timer_settime(f->killer, TIMER_ABSTIME, &when, NULL) == 0);
}

static enum standing read_lease(struct fence *f)
{
	struct node_lease found;

	if (node_lease_read(f->home, &found)) {
		if (strcmp(found.term, f->term) != 0)
			return STANDING_OVER;
		f->lease = found;
	}
	return node_clock_ms() < f->lease.until_ms ? STANDING_GOOD
						   : STANDING_LAPSED;
}

static void *prolong(void *arg)
{
	struct fence *f = arg;

	pthread_mutex_lock(&f->lock);
	while (!f->leaving) {
		struct timespec next;

		if (f->armed && read_lease(f) == STANDING_GOOD)
			set_killer(f, true);
		clock_gettime(CLOCK_MONOTONIC, &next);
		next = time_of((uint64_t)next.tv_sec * 1000 +
			       (uint64_t)next.tv_nsec / 1000000 +
			       f->lease.grace_ms / 2);
		pthread_cond_clockwait(&f->wake, &f->lock, CLOCK_MONOTONIC,
				       &next);
	}
	pthread_mutex_unlock(&f->lock);
	return NULL;
}

/* If the lease is good, sets both timers by it. */
static enum standing look(struct fence *f)
{
	pthread_mutex_lock(&f->lock);
	enum standing standing = read_lease(f);

	if (standing == STANDING_GOOD) {
		uint64_t now = MIN(node_clock_ms(), f->lease.until_ms);

		set_killer(f, true);
		loop_refresh(f->keeper->ctx.loop);
		timer_start(&f->check,
			    MIN(f->lease.until_ms - now, f->lease.grace_ms));
	}
	pthread_mutex_unlock(&f->lock);
	return standing;
}

/* For a sandbox that can do nothing meanwhile. */
static int await_renewal(struct fence *f, struct err *e)
{
	const struct timespec pause = {.tv_nsec = POLL_NS};
	enum standing standing;
	sigset_t terminate, before;

	pthread_mutex_lock(&f->lock);
	set_killer(f, false);
	pthread_mutex_unlock(&f->lock);
	sigemptyset(&terminate);
	sigaddset(&terminate, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &terminate, &before);
	do
		standing = look(f);
	while (standing == STANDING_LAPSED &&
	       sigtimedwait(&terminate, NULL, &pause) < 0);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (standing == STANDING_GOOD)
		return 0;
	return err_set(e, ERR_UNAVAILABLE, "its node has lost its lease");
}

static int stand_still(struct fence *f, struct err *e)
{
	struct keeper *k = f->keeper;

	egress_interrupt(k->egress);
	if (residence_interrupt(k->residence, true, e) < 0)
		return err_wrap(e, "its node's lease has lapsed");
	journal_event(k->ctx.journal,
		      "its node's lease has lapsed: it is frozen and cut off");
	journal_flush(k->ctx.journal);
	if (await_renewal(f, e) < 0 ||
	    residence_interrupt(k->residence, false, e) < 0)
		return -1;
	if (k->report.state == RESIDENT_RUNNING && k->report.saves_memory &&
	    !residence_is_holding(k->residence))
		link_set_clock(k->link);
	journal_event(k->ctx.journal, "its node's lease was renewed");
	return 0;
}

static void on_check(struct timer *t)
{
	struct fence *f = CONTAINER_OF(t, struct fence, check);
	struct keeper *k = f->keeper;
	struct err e;

	if (look(f) == STANDING_GOOD || (!k->ended && stand_still(f, &e) == 0))
		return;
	/* Or else a gateway would pass on what the guest has left. */
	egress_free(TAKE(k->egress));
	if (k->ended)
		loop_stop(k->ctx.loop);
	else
		keeper_end(k, STATUS_FAILED, e.text);
}

static int start_prolonger(struct fence *f, struct err *e)
{
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	errno = pthread_create(&f->prolonger, NULL, prolong, f);
	f->has_prolonger = errno == 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return f->has_prolonger ? 0 : err_sys(e, "watch the node's lease");
}

int fence_start(struct keeper *k, struct err *e)
{
	struct sigevent kill = {.sigev_notify = SIGEV_SIGNAL,
				.sigev_signo = SIGKILL};
	timer_t killer;

	if (k->spec->term == NULL)
		return 0;
	if (timer_create(CLOCK_BOOTTIME, &kill, &killer) < 0)
		return err_sys(e, "time the node's lease");

	struct fence *f = k->fence = NEW(struct fence);
	*f = (struct fence){.keeper = k,
			    .home = k->settings->home.fd,
			    .lock = PTHREAD_MUTEX_INITIALIZER,
			    .wake = PTHREAD_COND_INITIALIZER,
			    .killer = killer};
	timer_init(&f->check, k->ctx.loop, on_check);
	if (!slice_to_str(slice_str(k->spec->term), f->term, sizeof(f->term)))
		return err_set(e, ERR_INVALID, "the node's term is malformed");
	return await_renewal(f, e) < 0 ? -1 : start_prolonger(f, e);
}

void fence_free(struct fence *f)
{
	if (f == NULL)
		return;
	pthread_mutex_lock(&f->lock);
	f->leaving = true;
	pthread_cond_signal(&f->wake);
	pthread_mutex_unlock(&f->lock);
	if (f->has_prolonger)
		pthread_join(f->prolonger, NULL);
	timer_delete(f->killer);
	timer_stop(&f->check);
	free(f);
}
