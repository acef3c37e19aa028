#include "server/database.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/fd.h"
#include "base/mem.h"

#define LOCK_FILE "server.lock"

struct database {
	int lock;
	struct db *db;
	pthread_mutex_t turn;
	atomic_bool in_doubt;
};

/* A process's lock, not a descriptor's: no child that we start can hold it. */
static int take_lock(const struct home *home, struct err *e)
{
	AUTO(closep)
	int fd = openat(home->fd, LOCK_FILE,
			O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	struct flock whole = {.l_type = F_WRLCK};

	if (fd >= 0 && fcntl(fd, F_SETLK, &whole) == 0)
		return TAKE_FD(fd);
	if (fd >= 0 && errno == EAGAIN && fcntl(fd, F_GETLK, &whole) == 0)
		return err_set(
			e, ERR_UNAVAILABLE,
			"process %d already serves %s; stop it, or set AIRLOCK_HOME to another folder",
			whole.l_pid, home->path);
	return err_sys(e, "lock %s/" LOCK_FILE, home->path);
}

int database_open(const struct settings *s, struct database **out,
		  struct err *e)
{
	struct database *d = NEW(struct database);

	pthread_mutex_init(&d->turn, NULL);
	d->lock = take_lock(&s->home, e);
	if (d->lock < 0 ||
	    db_open(s->home.path, s->database, false, &d->db, e) < 0 ||
	    d->db->ops->claim(d->db, s->node_listen == NULL, e) < 0) {
		database_close(d);
		return -1;
	}
	*out = d;
	return 0;
}

void database_close(struct database *d)
{
	if (d == NULL)
		return;
	db_freep(&d->db);
	closep(&d->lock);
	free(d);
}

bool database_take_doubt(struct database *d)
{
	return atomic_exchange(&d->in_doubt, false);
}

int server_transact(const struct server *s, bool writes,
		    int (*work)(struct db *db, void *arg, struct err *e),
		    void *arg, struct err *e)
{
	struct database *d = s->database;

	pthread_mutex_lock(&d->turn);
	int result = d->db->ops->begin(d->db, writes, e);
	if (result == 0) {
		int worked = work(d->db, arg, e) == 0 ? 0 : -1;

		result = d->db->ops->end(d->db, worked, e);
		if (writes && worked == 0 && result < 0)
			d->in_doubt = true;
	}
	pthread_mutex_unlock(&d->turn);
	return result;
}

int server_sync(const struct server *s, struct err *e)
{
	struct db *db = s->database->db;

	return db->ops->sync(db, e);
}
