#include "base/workers.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/mem.h"

#define THREADS_MAX 16

STAILQ_HEAD(jobs, job);

struct workers {
	int bell; /* rung when `finished` stops being empty */
	struct watch watch;
	size_t outstanding;
	pthread_t threads[THREADS_MAX];
	size_t nthreads;

	pthread_mutex_t lock; /* over the rest */
	pthread_cond_t wanted;
	struct jobs waiting, finished;
	bool leaving;
};

static struct job *next_job(struct workers *w)
{
	pthread_mutex_lock(&w->lock);
	while (STAILQ_EMPTY(&w->waiting) && !w->leaving)
		pthread_cond_wait(&w->wanted, &w->lock);
	struct job *j = STAILQ_FIRST(&w->waiting);
	if (j != NULL)
		STAILQ_REMOVE_HEAD(&w->waiting, link);
	pthread_mutex_unlock(&w->lock);
	return j;
}

static void *work(void *arg)
{
	struct workers *w = arg;

	for (struct job *j; (j = next_job(w)) != NULL;) {
		j->run(j);
		pthread_mutex_lock(&w->lock);
		bool first = STAILQ_EMPTY(&w->finished);
		STAILQ_INSERT_TAIL(&w->finished, j, link);
		pthread_mutex_unlock(&w->lock);
		if (first)
			REQUIRE(eventfd_write(w->bell, 1) == 0);
	}
	return NULL;
}

/* Blocks until the bell has rung. */
static void collect(struct workers *w)
{
	struct jobs finished = STAILQ_HEAD_INITIALIZER(finished);
	eventfd_t rings;

	REQUIRE(TEMP_FAILURE_RETRY(eventfd_read(w->bell, &rings)) == 0);
	pthread_mutex_lock(&w->lock);
	STAILQ_CONCAT(&finished, &w->finished);
	pthread_mutex_unlock(&w->lock);
	while (!STAILQ_EMPTY(&finished)) {
		struct job *j = STAILQ_FIRST(&finished);

		STAILQ_REMOVE_HEAD(&finished, link);
		w->outstanding--;
		j->done(j);
	}
}

static void on_bell(struct watch *watch, UNUSED int events)
{
	collect(CONTAINER_OF(watch, struct workers, watch));
}

static int start_threads(struct workers *w, size_t count, struct err *e)
{
	sigset_t all, before;
	int error = 0;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	while (w->nthreads < count && error == 0) {
		error = pthread_create(&w->threads[w->nthreads], NULL, work, w);
		w->nthreads += error == 0;
	}
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	errno = error;
	return error == 0 ? 0 : err_sys(e, "start a thread");
}

int workers_new(struct loop *loop, size_t count, struct workers **out,
		struct err *e)
{
	int bell = eventfd(0, EFD_CLOEXEC);

	REQUIRE(count > 0 && count <= THREADS_MAX);
	if (bell < 0)
		return err_sys(e, "make an event descriptor");

	struct workers *w = NEW(struct workers);
	w->bell = bell;
	pthread_mutex_init(&w->lock, NULL);
	pthread_cond_init(&w->wanted, NULL);
	STAILQ_INIT(&w->waiting);
	STAILQ_INIT(&w->finished);
	watch_init(&w->watch, loop, bell, on_bell);
	watch_set(&w->watch, WATCH_READ);
	if (start_threads(w, count, e) < 0) {
		workers_free(w);
		return -1;
	}
	*out = w;
	return 0;
}

void workers_submit(struct workers *w, struct job *j)
{
	w->outstanding++;
	pthread_mutex_lock(&w->lock);
	STAILQ_INSERT_TAIL(&w->waiting, j, link);
	pthread_mutex_unlock(&w->lock);
	pthread_cond_signal(&w->wanted);
}

bool workers_idle(const struct workers *w)
{
	return w->outstanding == 0;
}

void workers_finish(struct workers *w)
{
	while (!workers_idle(w))
		collect(w);
}

void workers_free(struct workers *w)
{
	if (w == NULL)
		return;
	workers_finish(w);
	pthread_mutex_lock(&w->lock);
	w->leaving = true;
	pthread_mutex_unlock(&w->lock);
	pthread_cond_broadcast(&w->wanted);
	for (size_t i = 0; i < w->nthreads; i++)
		pthread_join(w->threads[i], NULL);
	watch_stop(&w->watch);
	close(w->bell);
	free(w);
}
