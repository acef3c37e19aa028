#include "server/fleet/pulse.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "server/log.h"

#define BOOT_ID "/proc/sys/kernel/random/boot_id"
#define RENEWALS_PER_LEASE 6
#define RETRY_MS 250

struct pulse {
	struct fleet *fleet;
	struct db *db;
	pthread_t thread;
	bool has_thread, failing;
	bool unheard; /* the keepers could not be told of the last renewal */
	char offered[ID_SIZE]; /* a new term, which the database may have */

	pthread_mutex_t lock; /* for the rest, which only the thread changes */
	pthread_cond_t wake;
	struct node_lease lease;
	bool hurried, stopping;
};

struct node_lease pulse_lease(struct pulse *p)
{
	pthread_mutex_lock(&p->lock);
	struct node_lease lease = p->lease;
	pthread_mutex_unlock(&p->lock);
	return lease;
}

/* The keepers hear first, so that none is started under a term unknown to it.
 */
static int announce(struct pulse *p, const char *term, uint64_t from_ms,
		    struct err *e)
{
	const struct fleet *f = p->fleet;
	struct node_lease lease = p->lease;

	snprintf(lease.term, sizeof(lease.term), "%s", term);
	lease.until_ms = from_ms + (uint64_t)f->self.lease_ms;
	lease.grace_ms = (uint64_t)f->self.lease_ms / 4;
	p->unheard =
		node_lease_write(f->server->settings->home.fd, &lease, e) < 0;
	if (p->unheard)
		return -1;
	pthread_mutex_lock(&p->lock);
	p->lease = lease;
	pthread_mutex_unlock(&p->lock);
	return 0;
}

struct claim {
	struct pulse *pulse;
	const char *term;
	struct node_row *row; /* as it is afterwards */
	struct arena arena;
};

static void claim_fini(struct claim *c)
{
	arena_fini(&c->arena);
}

static int claim(struct db *db, void *arg, struct err *e)
{
	struct claim *c = arg;
	struct node_row self = c->pulse->fleet->self;

	self.term = c->term;
	if (node_row_claim(db, &self, e) < 0 ||
	    node_house_volumes(db, self.name, e) < 0)
		return -1;
	return node_row_get(db, self.name, &c->arena, &c->row, e);
}

static int claim_anew(struct db *db, void *arg, struct err *e)
{
	struct claim *c = arg;
	struct pulse *p = c->pulse;

	/* A term that is over never begins again. */
	if (node_row_of_term(db, p->offered, &c->arena, &c->row, e) < 0)
		return -1;
	if (c->row == NULL || strcmp(c->row->name, p->fleet->self.name) != 0)
		id_new("term_", p->offered);
	c->term = p->offered;
	return claim(db, c, e);
}

/* Returns 0 if the name has another's term, which is then in c->row. */
static int begin_term(struct claim *c, struct err *e)
{
	struct pulse *p = c->pulse;
	uint64_t asked_ms = node_clock_ms();

	if (db_transact(p->db, true, claim_anew, c, e) < 0)
		return -1;
	if (strcmp(c->row->term, p->offered) != 0)
		return 0;
	p->fleet->number = (int)c->row->number;
	p->fleet->draining = c->row->draining;
	if (announce(p, p->offered, asked_ms, e) < 0)
		return -1;
	server_log("info", "node_joined",
		   json_pack("{ss ss ss}", "node", c->row->name, "address",
			     c->row->address, "term", c->row->term));
	return 1;
}

static int refuse_name(const struct node_row *rival, struct err *e)
{
	return err_set(
		e, ERR_UNAVAILABLE,
		"another node, at %s, goes by the name %s; give this one its own with --node-name",
		rival->address, rival->name);
}

static int renew(struct pulse *p, struct err *e)
{
	AUTO(claim_fini) struct claim c = {p};
	uint64_t asked_ms = node_clock_ms();
	bool draining = false;

	/* Or its sandboxes would stand frozen, on a node that seems well. */
	if (p->unheard && node_lease_write(p->fleet->server->settings->home.fd,
					   &p->lease, e) < 0)
		return -1;
	if (p->lease.term[0] != '\0') {
		int held = node_renew(p->db, p->lease.term, p->fleet->leaving,
				      &draining, e);

		if (held < 0)
			return -1;
		if (held > 0) {
			p->fleet->draining = draining;
			return announce(p, p->lease.term, asked_ms, e);
		}
		server_log("warning", "node_lease_lost",
			   json_pack("{ss}", "term", p->lease.term));
		if (announce(p, "", 0, e) < 0)
			return -1;
	}
	if (p->fleet->leaving)
		return 0;

	int begun = begin_term(&c, e);
	return begun == 0 ? refuse_name(c.row, e) : MIN(begun, 0);
}

/* Returns whether to go on. */
static bool rest(struct pulse *p, uint64_t ms)
{
	struct timespec until;

	clock_gettime(CLOCK_MONOTONIC, &until);
	ms += (uint64_t)until.tv_nsec / 1000000;
	until = (struct timespec){until.tv_sec + (time_t)(ms / 1000),
				  (long)(ms % 1000) * 1000000};
	pthread_mutex_lock(&p->lock);
	while (!p->hurried && !p->stopping &&
	       pthread_cond_clockwait(&p->wake, &p->lock, CLOCK_MONOTONIC,
				      &until) == 0)
		continue;
	bool goes_on = TAKE_LEAVING(p->hurried, false) || !p->stopping;
	pthread_mutex_unlock(&p->lock);
	return goes_on;
}

static void *beat(void *arg)
{
	struct pulse *p = arg;
	uint64_t every_ms =
		(uint64_t)p->fleet->self.lease_ms / RENEWALS_PER_LEASE;

	while (rest(p, p->failing ? MAX(RETRY_MS, every_ms / 5) : every_ms)) {
		struct err e;
		bool failed = renew(p, &e) < 0;

		if (failed && !p->failing)
			server_log_error("node_lease_not_renewed", &e);
		else if (!failed && p->failing)
			server_log("info", "node_lease_renewed", NULL);
		p->failing = failed;
	}
	return NULL;
}

void pulse_hurry(struct pulse *p)
{
	pthread_mutex_lock(&p->lock);
	p->hurried = true;
	pthread_cond_signal(&p->wake);
	pthread_mutex_unlock(&p->lock);
}

/* A copy of the folder, or another boot, has none of a term's keepers. */
static int name_place(int home, char out[static NODE_PLACE_SIZE], struct err *e)
{
	AUTO(buf_fini) struct buf boot = buf_new(NODE_PLACE_SIZE / 2);
	struct stat folder;

	if (file_read(AT_FDCWD, BOOT_ID, &boot, e) < 0)
		return -1;
	if (fstat(home, &folder) < 0)
		return err_sys(e, "examine the state folder");
	snprintf(out, NODE_PLACE_SIZE, "%.*s:%jx:%jx",
		 SLICE_FMT(slice_trim(buf_slice(&boot))),
		 (uintmax_t)folder.st_dev, (uintmax_t)folder.st_ino);
	return 0;
}

static int end_term(struct db *db, void *row, struct err *e)
{
	return node_end_term(db, row, e) < 0 ? -1 : 0;
}

/* The name's last bearer may be this machine before a crash, or a twin. */
static int outwait(struct pulse *p, struct node_row *rival, struct err *e)
{
	uint64_t until_ms = node_clock_ms() + pulse_patience_ms(rival);

	server_log("info", "node_awaiting_lease",
		   json_pack("{ss ss ss}", "node", rival->name, "address",
			     rival->address, "term", rival->term));
	while (node_clock_ms() < until_ms) {
		AUTO(arena_fini) struct arena a = {0};
		struct node_row *now = NULL;

		usleep(RETRY_MS * 1000);
		if (node_row_of_term(p->db, rival->term, &a, &now, e) < 0)
			return -1;
		if (now == NULL)
			return 0;
		if (now->beat != rival->beat)
			return refuse_name(now, e);
	}
	return db_transact(p->db, true, end_term, rival, e);
}

static int prepare(struct db *db, UNUSED void *arg, struct err *e)
{
	int64_t running = 0;

	if (nodes_prepare(db, e) < 0 || holdings_take_in(db, &running, e) < 0)
		return -1;
	if (running > 0)
		return err_set(
			e, ERR_UNAVAILABLE,
			"%" PRId64
			" sandboxes are running with no lease; serve them without --node-listen, and suspend or delete them first",
			running);
	return 0;
}

static int join(struct pulse *p, struct err *e)
{
	const struct settings *set = p->fleet->server->settings;
	AUTO(claim_fini) struct claim c = {p};
	struct node_lease last;

	if (name_place(set->home.fd, p->lease.place, e) < 0 ||
	    db_open(set->home.path, set->database, true, &p->db, e) < 0 ||
	    db_transact(p->db, true, prepare, NULL, e) < 0)
		return -1;
	if (node_lease_read(set->home.fd, &last) &&
	    strcmp(last.place, p->lease.place) == 0)
		snprintf(p->offered, sizeof(p->offered), "%s", last.term);

	int begun = begin_term(&c, e);
	if (begun == 0)
		begun = outwait(p, c.row, e) < 0 ? -1 : begin_term(&c, e);
	return begun == 0 ? refuse_name(c.row, e) : MIN(begun, 0);
}

int pulse_start(struct fleet *f, struct err *e)
{
	struct pulse *p = f->pulse = NEW(struct pulse);
	sigset_t all, before;

	*p = (struct pulse){f, .lock = PTHREAD_MUTEX_INITIALIZER,
			    .wake = PTHREAD_COND_INITIALIZER};
	if (join(p, e) < 0)
		return -1;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	errno = pthread_create(&p->thread, NULL, beat, p);
	p->has_thread = errno == 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return p->has_thread ? 0 : err_sys(e, "start renewing the lease");
}

static int give_term_up(struct db *db, void *arg, struct err *e)
{
	AUTO(arena_fini) struct arena a = {0};
	const struct pulse *p = arg;
	struct holdings_count held;
	struct node_row *row = NULL;

	if (node_row_of_term(db, p->lease.term, &a, &row, e) < 0 ||
	    holdings_count(db, p->lease.term, &held, e) < 0)
		return -1;
	return row != NULL && held.running == 0 ? end_term(db, row, e) : 0;
}

void pulse_free(struct pulse *p, bool give_up)
{
	struct err e;

	if (p == NULL)
		return;
	pthread_mutex_lock(&p->lock);
	p->stopping = true;
	/* For the next server to have a whole lease in which to start. */
	p->hurried = true;
	pthread_cond_signal(&p->wake);
	pthread_mutex_unlock(&p->lock);
	if (p->has_thread)
		pthread_join(p->thread, NULL);
	if (p->has_thread && give_up &&
	    db_transact(p->db, true, give_term_up, p, &e) < 0)
		server_log_error("node_lease_not_given_up", &e);
	db_freep(&p->db);
	free(p);
}
