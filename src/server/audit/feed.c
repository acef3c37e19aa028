/*
 * Keepers write their logs without telling the server, so a feed goes round the
 * files, on a worker. A turn there ends when its batch is full or its time is
 * up, and the next goes on with the following sandbox: a flood starves no other
 * sandbox, and a long search no other call.
 */
#include "server/audit/feed.h"

#include <search.h>

#include "audit/line.h"
#include "audit/tail.h"
#include "base/mem.h"
#include "http/sse.h"
#include "sandbox/folder.h"
#include "server/audit/departures.h"
#include "server/log.h"
#include "server/sandboxes.h"
#include "server/share.h"
#include "store/admin.h"

#define PERIOD_ONE_MS 200
#define PERIOD_ALL_MS 500
#define TURN_MS 50
#define BATCH_MAX (256 * KIB)
#define EVENT_MAX (AUDIT_LINE_MAX + KIB)
#define ROWS_AT_ONCE 500
/* What a feed counts for in its tenant's share, which thus bounds the work. */
#define WEIGHT_ONE (2 * BATCH_MAX)
#define WEIGHT_ALL (4 * MIB)

/* One sandbox's log. */
struct source {
	char id[ID_SIZE];
	struct audit_tail tail;
	bool listed;  /* it still has a row */
	bool visible; /* to the caller, when that was last judged */
	bool gone;    /* it had no row by then */
	bool unreadable;
	TAILQ_ENTRY(source) link;
};

struct feed {
	/* Copies, since a turn can outlast the call. */
	struct server *server;
	struct arena arena;
	char key_hash[KEY_HASH_SIZE]; /* empty under --no-auth */
	struct audit_query query;
	const char *only; /* the sandbox's id; or NULL */

	/* A worker's during a turn. */
	struct principal principal; /* as the key was when last read */
	struct arena key;	    /* which holds that */
	uint64_t departures;	    /* its place among them */
	void *tree;		    /* of the sources, for tsearch() */
	TAILQ_HEAD(, source) sources;
	size_t count;
	size_t left; /* to look at before it may rest */
	int64_t listed_at;
	struct source *current;
	struct buf batch;
	bool full, failed, revoked;
	struct err error;

	struct call *call; /* NULL once it is over */
	struct job job;
	struct timer next;
	int64_t written_at; /* 0 until the head has been sent */
	bool working, blocked;
};

static int64_t period_ms(const struct feed *f)
{
	return f->only != NULL ? PERIOD_ONE_MS : PERIOD_ALL_MS;
}

static int compare_sources(const void *left, const void *right)
{
	const struct source *a = left, *b = right;

	return strcmp(a->id, b->id);
}

static struct source *source_of(struct feed *f, const char *id)
{
	struct source key = {0};

	REQUIRE(slice_to_str(slice_str(id), key.id, sizeof(key.id)));
	struct source **found = tfind(&key, &f->tree, compare_sources);
	struct source *s = found != NULL ? *found : NEW(struct source);

	if (found == NULL) {
		*s = key;
		REQUIRE(tsearch(s, &f->tree, compare_sources) != NULL);
		TAILQ_INSERT_TAIL(&f->sources, s, link);
		f->count++;
	}
	return s;
}

static void drop(struct feed *f, struct source *s)
{
	tdelete(s, &f->tree, compare_sources);
	TAILQ_REMOVE(&f->sources, s, link);
	f->count--;
	free(s);
}

static int list_all(struct db *db, struct feed *f, struct err *e)
{
	char below[ID_SIZE] = "sbx_z";

	for (size_t count = ROWS_AT_ONCE; count == ROWS_AT_ONCE;) {
		AUTO(arena_fini) struct arena arena = {0};
		struct sandbox_row *row = NULL;

		if (sandbox_row_list(db, f->principal.tenant, below,
				     ROWS_AT_ONCE, &arena, &row, e) < 0)
			return -1;
		for (count = 0; row != NULL; row = row->next, count++) {
			source_of(f, row->id)->listed = true;
			REQUIRE(slice_to_str(slice_str(row->id), below,
					     sizeof(below)));
		}
	}
	return 0;
}

/* A stream of what has yet to happen must not outlast the right to it. */
static int read_key(struct db *db, struct feed *f, struct err *e)
{
	struct key_row *key = NULL;

	if (f->key_hash[0] == '\0')
		return 0;
	arena_fini(&f->key);
	if (key_row_by_hash(db, f->key_hash, &f->key, &key, e) < 0)
		return -1;
	f->revoked = key == NULL || key->revoked_at != 0;
	if (!f->revoked)
		f->principal =
			(struct principal){key->tenant, key->id, &key->terms};
	return 0;
}

static int list(struct db *db, void *arg, struct err *e)
{
	AUTO(arena_fini) struct arena arena = {0};
	struct sandbox_row *row = NULL;
	struct feed *f = arg;
	struct source *s;

	if (read_key(db, f, e) < 0)
		return -1;
	if (f->revoked)
		return 0;
	TAILQ_FOREACH(s, &f->sources, link)
		s->listed = false;
	if (f->only == NULL)
		return list_all(db, f, e);
	if (sandbox_row_get(db, f->only, &arena, &row, e) < 0)
		return -1;
	if (row != NULL)
		source_of(f, row->id)->listed = true;
	return 0;
}

/* After the rows, so that each sandbox is among the one or the other. */
static void list_departed(struct feed *f)
{
	struct departure d;

	while (departures_next(&f->departures, &d))
		if ((f->only == NULL || strcmp(f->only, d.id) == 0) &&
		    departure_is_for(&d, &f->principal))
			source_of(f, d.id)->visible = true;
}

/* As a request for that sandbox would be. One that is gone stays as it was. */
static int judge(struct db *db, void *arg, struct err *e)
{
	struct feed *f = arg;

	if (read_key(db, f, e) < 0)
		return -1;
	if (f->revoked)
		return 0;

	AUTO(call_fini)
	struct call trial = {
		.server = f->server, .db = db, .principal = f->principal};
	bool found = sandboxes_find(&trial, f->current->id) == 0;

	if (!found && trial.reply.status == 0) {
		*e = trial.error;
		return -1;
	}
	f->current->gone = trial.reply.status == 404;
	if (!f->current->gone)
		f->current->visible = found;
	return 0;
}

/* A sandbox that has yet to start has no folder. */
static bool open_folder(const struct feed *f, const struct source *s,
			struct folder *out)
{
	struct err ignored;

	return folder_find(f->server->settings->home.fd,
			   sandboxes_folder_id(s->id), out, &ignored) == 0;
}

static int on_record(void *arg, const struct audit_record *r,
		     UNUSED struct err *e)
{
	AUTO(buf_fini) struct buf data = buf_new(EVENT_MAX);
	struct feed *f = arg;

	if (!f->current->visible || !audit_filter_passes(&f->query.filter, r))
		return 0;
	f->full = buf_len(&f->batch) >= BATCH_MAX;
	if (f->full)
		return -1;
	audit_line_json(&data, r, r->seq);

	struct slice line = buf_slice(&data);
	if (f->only != NULL)
		buf_printf(&f->batch, "id: %ju\n", (uintmax_t)r->seq);
	buf_printf(&f->batch, "event: record\ndata: {\"sandbox_id\":\"%s\",",
		   f->current->id);
	/* It has no line end but its last. */
	buf_put(&f->batch, slice_skip(line, strlen("{")));
	buf_u8(&f->batch, '\n');
	return 0;
}

static int read_source(struct feed *f, struct source *s)
{
	AUTO(folder_close) struct folder folder = {.fd = -1};

	f->current = s;
	if (s->unreadable || !open_folder(f, s, &folder) ||
	    !audit_tail_is_behind(&s->tail, folder.fd))
		return 0;
	if (server_transact(f->server, false, judge, f, &f->error) < 0)
		return -1;
	/* Of one that has just gone, the next round tells whose it was. */
	if (f->revoked || (!s->visible && s->gone))
		return 0;
	if (!s->visible)
		audit_tail_keep_last(&s->tail, folder.fd, 0);
	if (audit_tail_read(&s->tail, folder.fd, on_record, f, &f->error) ==
		    0 ||
	    f->full)
		return 0;
	if (f->only != NULL)
		return -1;
	server_log_error("audit_not_read", &f->error);
	s->unreadable = true;
	return 0;
}

/* For those that were there at first. Any other is followed from its start. */
static void place(const struct feed *f, struct source *s)
{
	AUTO(folder_close) struct folder folder = {.fd = -1};

	s->tail.after = f->query.after;
	if (f->query.tail != TAIL_ALL && open_folder(f, s, &folder))
		audit_tail_keep_last(&s->tail, folder.fd, f->query.tail);
}

static int begin_round(struct feed *f)
{
	struct source *s;

	if (server_transact(f->server, false, list, f, &f->error) < 0)
		return -1;
	if (f->revoked)
		return 0;
	list_departed(f);
	if (f->listed_at == 0)
		TAILQ_FOREACH(s, &f->sources, link)
			place(f, s);
	f->listed_at = now_ms();
	f->left = f->count;
	return 0;
}

static int take_turn(struct feed *f)
{
	if ((f->left == 0 ||
	     (f->full && now_ms() - f->listed_at >= period_ms(f))) &&
	    begin_round(f) < 0)
		return -1;

	int64_t deadline = now_ms() + TURN_MS;
	for (f->full = false; f->left > 0 && !f->full && !f->revoked;) {
		struct source *s = TAILQ_FIRST(&f->sources);

		TAILQ_REMOVE(&f->sources, s, link);
		TAILQ_INSERT_TAIL(&f->sources, s, link);
		if (read_source(f, s) < 0)
			return -1;
		f->left = f->full ? f->count : f->left - 1;
		if (!s->listed && !f->full)
			drop(f, s);
		if (now_ms() >= deadline)
			break;
	}
	return 0;
}

static void run_turn(struct job *j)
{
	struct feed *f = CONTAINER_OF(j, struct feed, job);

	f->failed = take_turn(f) < 0;
}

static void release(void *owner)
{
	struct feed *f = owner;

	f->call = NULL;
	timer_stop(&f->next);
	if (f->working)
		return;
	tdestroy(f->tree, free);
	buf_fini(&f->batch);
	arena_fini(&f->key);
	arena_fini(&f->arena);
	free(f);
}

static void fail(struct feed *f)
{
	f->call->error = f->error;
	call_break(f->call);
	(f->written_at > 0 ? call_abort : call_finish)(TAKE(f->call));
}

/* The head waits for the first turn: all that happens after it is reported. */
static void send_batch(struct feed *f)
{
	int64_t now = now_ms();

	if (f->written_at == 0) {
		sse_head(&f->call->reply);
		call_begin(f->call, 200, NULL);
	}
	if (buf_len(&f->batch) == 0 && now - f->written_at >= SSE_KEEP_ALIVE_MS)
		buf_str(&f->batch, SSE_KEEP_ALIVE);
	if (buf_len(&f->batch) > 0) {
		f->blocked = !call_write(f->call, buf_slice(&f->batch));
		f->written_at = now;
	}
	buf_fini(&f->batch);
	if (f->revoked || (f->only != NULL && f->count == 0))
		call_finish(TAKE(f->call));
}

static void schedule(struct feed *f)
{
	if (!f->blocked && !f->working)
		timer_start(&f->next, f->left > 0 ? 0 : (uint64_t)period_ms(f));
}

static void on_turn(struct job *j)
{
	struct feed *f = CONTAINER_OF(j, struct feed, job);

	f->working = false;
	if (f->call != NULL)
		(f->failed ? fail : send_batch)(f);
	if (f->call != NULL)
		schedule(f);
	else
		release(f);
}

static void on_due(struct timer *t)
{
	struct feed *f = CONTAINER_OF(t, struct feed, next);

	f->working = true;
	f->job = (struct job){run_turn, on_turn};
	workers_submit(f->server->workers, &f->job);
}

static void on_drain(void *owner)
{
	struct feed *f = owner;

	if (TAKE_LEAVING(f->blocked, false))
		schedule(f);
}

static const char *keep(struct feed *f, const char *text)
{
	return arena_str(&f->arena, slice_str(text));
}

void audit_feed_start(struct call *c)
{
	static const struct call_events events = {release, on_drain,
						  .resumable = true};

	if (c->state == NULL)
		return;

	struct feed *f = NEW(struct feed);
	f->server = c->server;
	f->query = *(const struct audit_query *)c->state;
	f->only = c->sandbox != NULL ? keep(f, c->sandbox->id) : NULL;
	f->batch = buf_new(BATCH_MAX + EVENT_MAX);
	f->call = c;
	audit_filter_keep(&f->query.filter, &f->arena);
	f->principal.tenant = keep(f, c->principal.tenant);
	if (c->principal.key_id != NULL)
		key_hash(c->bearer, f->key_hash);
	f->departures = departures_end();
	TAILQ_INIT(&f->sources);
	timer_init(&f->next, c->server->loop, on_due);
	call_hold(c, &events, f);
	on_due(&f->next);
}

int audit_feed_plan(struct call *c, const struct audit_query *q)
{
	struct audit_query *copy = arena_alloc(&c->arena, 1, sizeof(*copy));

	*copy = *q;
	c->state = copy;
	return share_hold(c, c->sandbox != NULL ? WEIGHT_ONE : WEIGHT_ALL);
}
