#include "server/log.h"

#include <errno.h>
#include <pthread.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "server/values.h"

#define UNWRITTEN_MAX MIB
#define GATHER_US 5000 /* so that a busy server writes many lines at once */
#define STOP_WAIT_S 2

static pthread_t writer;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* over the rest */
static pthread_cond_t wanted = PTHREAD_COND_INITIALIZER;
static struct buf unwritten = {.cap = UNWRITTEN_MAX};
static int64_t dropped;
static bool leaving;

static void *write_lines(UNUSED void *arg)
{
	for (bool last = false; !last; usleep(GATHER_US)) {
		struct err ignored; /* there is nowhere to report it */

		pthread_mutex_lock(&lock);
		while (buf_len(&unwritten) == 0 && !leaving)
			pthread_cond_wait(&wanted, &lock);
		AUTO(buf_fini)
		struct buf lines =
			TAKE_LEAVING(unwritten, buf_new(UNWRITTEN_MAX));
		int64_t lost = TAKE_LEAVING(dropped, 0);
		last = leaving;
		pthread_mutex_unlock(&lock);

		if (fd_write_all(STDERR_FILENO, buf_slice(&lines), &ignored) ==
			    0 &&
		    lost > 0)
			server_log(
				"warning", "log_lines_dropped",
				json_pack("{sI}", "count", (json_int_t)lost));
	}
	return NULL;
}

int server_log_start(struct err *e)
{
	errno = pthread_create(&writer, NULL, write_lines, NULL);
	return errno == 0 ? 0 : err_sys(e, "start a thread");
}

void server_log_stop(void)
{
	pthread_mutex_lock(&lock);
	leaving = true;
	pthread_mutex_unlock(&lock);
	pthread_cond_signal(&wanted);
	pthread_timedjoin_np(writer, NULL,
			     &(struct timespec){time(NULL) + STOP_WAIT_S, 0});
}

void server_log(const char *level, const char *event, json_t *fields)
{
	AUTO(json_freep)
	json_t *record = json_pack("{so ss ss}", "time", json_time(now_ms()),
				   "level", level, "event", event);

	if (fields != NULL)
		json_object_update_new(record, fields);
	/* ASCII, so that nothing in it can drive a terminal. */
	AUTO(freep)
	char *line = json_dumps(record, JSON_COMPACT | JSON_ENSURE_ASCII);

	pthread_mutex_lock(&lock);
	if (line == NULL ||
	    buf_len(&unwritten) + strlen(line) + 1 >= UNWRITTEN_MAX) {
		dropped++;
	} else {
		buf_str(&unwritten, line);
		buf_u8(&unwritten, '\n');
	}
	pthread_mutex_unlock(&lock);
	pthread_cond_signal(&wanted);
}

void server_log_error(const char *event, const struct err *e)
{
	server_log("error", event,
		   json_pack("{so}", "error", json_text(e->text)));
}
