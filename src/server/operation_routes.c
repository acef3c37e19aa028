/* Operations, and their events: as a page, or as a stream that follows them. */
#include "base/mem.h"
#include "http/sse.h"
#include "server/field.h"
#include "server/log.h"
#include "server/sandboxes.h"

#define EVENTS_PER_OPERATION 3
#define BATCH_MAX 100 /* operations read at once */
#define EVENT_MAX (16 * KIB)

static json_t *describe_result(const struct operation_row *op)
{
	if (op->state != OPERATION_SUCCEEDED)
		return json_null();
	return json_pack("{ss ss ss ss*}", "type", "sandbox", "sandbox_id",
			 op->sandbox_id, "state",
			 sandbox_state_name(op->outcome), "snapshot_id",
			 op->snapshot);
}

static json_t *describe(const struct operation_row *op)
{
	const char *state = operation_state_name(op->state);

	return json_pack("{ss ss ss ss ss ss ss? so so so so so so}", "id",
			 op->id, "kind", operation_kind_name(op->kind), "state",
			 state, "target_type", "sandbox", "target_id",
			 op->sandbox_id, "progress_message", state,
			 "terminal_error_code", op->error_code,
			 "terminal_error", json_text(op->error), "result",
			 describe_result(op), "created_at",
			 json_time(op->created_at), "started_at",
			 json_time(op->started_at), "completed_at",
			 json_time(op->completed_at), "updated_at",
			 json_time(MAX(op->created_at,
				       MAX(op->started_at, op->completed_at))));
}

/* Events are not stored: each is one of an operation's three times. NULL if it
 * is yet to come. */
static json_t *describe_event(const struct operation_row *op, int64_t sequence)
{
	static const char *const names[] = {
		[OPERATION_QUEUED] = "created",
		[OPERATION_RUNNING] = "claimed",
		[OPERATION_SUCCEEDED] = "completed",
		[OPERATION_FAILED] = "failed",
		[OPERATION_CANCELED] = "canceled",
	};
	const int64_t times[] = {op->created_at, op->started_at,
				 op->completed_at};
	struct operation_row then = *op;

	if (sequence > EVENTS_PER_OPERATION || times[sequence - 1] == 0 ||
	    op->state >= ARRAY_LEN(names))
		return NULL;
	if (sequence < EVENTS_PER_OPERATION) {
		then.state =
			sequence == 1 ? OPERATION_QUEUED : OPERATION_RUNNING;
		then.started_at = sequence == 1 ? 0 : op->started_at;
		then.completed_at = 0;
		then.error = then.error_code = NULL;
	}
	return json_pack("{ss sI so so so}", "operation_id", op->id, "sequence",
			 (json_int_t)sequence, "event_type",
			 json_sprintf("operation.%s", names[then.state]),
			 "event", describe(&then), "created_at",
			 json_time(times[sequence - 1]));
}

static int find(struct call *c, struct operation_row **out)
{
	const char *id = NULL;

	if (call_id(c, "operation_id", "op_", &id) < 0 ||
	    operation_row_get(c->db, id, &c->arena, out, &c->error) < 0)
		return -1;
	if (*out == NULL || strcmp((*out)->tenant, c->principal.tenant) != 0)
		return call_fail(c, API_NOT_FOUND,
				 "there is no such operation");
	return 0;
}

static int get(struct call *c)
{
	struct operation_row *op = NULL;

	return find(c, &op) < 0 ? -1 : call_answer(c, 200, describe(op));
}

/*
 * Follows one operation, or all of a sandbox's in order. An event's id is its
 * sequence, plus three for each operation that the feed has before its own.
 */
struct feed {
	struct server *server;
	char sandbox_id[ID_SIZE];
	int64_t first;
	bool just_one;
	int64_t sent; /* the last id */

	struct call *call; /* NULL once it is over */
	struct sandbox_waiter change;
	struct timer silence;
	bool reading, stale, blocked;

	struct job job;
	struct sandbox_row *sandbox;
	struct operation_row *rows;
	struct arena arena;
	bool failed;
};

static void feed_release(void *owner)
{
	struct feed *f = owner;

	f->call = NULL;
	sandbox_waiter_cancel(&f->change);
	timer_stop(&f->silence);
	if (!f->reading) {
		arena_fini(&f->arena);
		free(f);
	}
}

static int read_rows(struct db *db, void *arg, struct err *e)
{
	struct feed *f = arg;
	int64_t from =
		f->first +
		(f->just_one ? 0 : MAX(f->sent - 1, 0) / EVENTS_PER_OPERATION);

	arena_fini(&f->arena);
	if (sandbox_row_get(db, f->sandbox_id, &f->arena, &f->sandbox, e) < 0)
		return -1;
	return operation_row_history(db, f->sandbox_id, from,
				     f->just_one ? 1 : BATCH_MAX, &f->arena,
				     &f->rows, e);
}

static void run_read(struct job *j)
{
	struct feed *f = CONTAINER_OF(j, struct feed, job);
	struct err e;

	f->failed = server_transact(f->server, false, read_rows, f, &e) < 0;
	if (f->failed)
		server_log_error("events_not_read", &e);
}

static void send_event(struct feed *f, int64_t id, const json_t *event)
{
	AUTO(buf_fini) struct buf data = buf_new(EVENT_MAX);
	AUTO(buf_fini) struct buf frame = buf_new(2 * EVENT_MAX);

	json_put(&data, event);
	sse_put(&frame,
		&(struct sse_event){
			json_string_value(json_object_get(event, "event_type")),
			true, (uint64_t)id, buf_slice(&data)});
	f->blocked = !call_write(f->call, buf_slice(&frame));
	f->sent = id;
}

/* Returns whether the operation has ended. */
static bool send_events(struct feed *f, const struct operation_row *op)
{
	for (int64_t sequence = 1; sequence <= EVENTS_PER_OPERATION;
	     sequence++) {
		int64_t id = (op->number - f->first) * EVENTS_PER_OPERATION +
			     sequence;
		AUTO(json_freep) json_t *event = describe_event(op, sequence);

		if (event == NULL)
			return false;
		if (id > f->sent)
			send_event(f, id, event);
	}
	return true;
}

static void refresh(struct feed *f);

static void on_read(struct job *j)
{
	struct feed *f = CONTAINER_OF(j, struct feed, job);
	const struct operation_row *op = f->rows;
	bool last = op == NULL && (f->just_one || f->sandbox == NULL);
	size_t count = 0;

	f->reading = false;
	if (f->call != NULL && !f->failed)
		for (; op != NULL && send_events(f, op); op = op->next, count++)
			last |= f->just_one || op->outcome == SANDBOX_DELETED;
	if (f->call != NULL && (f->failed || last))
		(f->failed ? call_abort : call_finish)(TAKE(f->call));
	if (f->call == NULL)
		feed_release(f);
	else if (f->stale || count == BATCH_MAX)
		refresh(f);
}

static void on_change(struct sandbox_waiter *w, UNUSED const struct err *e)
{
	refresh(CONTAINER_OF(w, struct feed, change));
}

static void refresh(struct feed *f)
{
	f->stale = f->reading || f->blocked;
	if (f->stale)
		return;
	/* In this order, so that no change falls between the two. */
	sandbox_waiter_cancel(&f->change);
	sandboxes_watch(f->server, f->sandbox_id, &f->change, on_change);
	f->reading = true;
	f->job = (struct job){run_read, on_read};
	workers_submit(f->server->workers, &f->job);
}

static void on_drain(void *owner)
{
	struct feed *f = owner;

	f->blocked = false;
	if (f->stale)
		refresh(f);
}

static void on_silence(struct timer *t)
{
	struct feed *f = CONTAINER_OF(t, struct feed, silence);

	if (!f->blocked)
		f->blocked = !call_write(f->call, S(":\n\n"));
	timer_start(t, SSE_KEEP_ALIVE_MS);
}

static void follow(struct call *c)
{
	static const struct call_events events = {feed_release, on_drain,
						  .resumable = true};

	if (c->state == NULL)
		return;

	struct feed *f = NEW(struct feed);
	*f = *(const struct feed *)c->state;
	f->call = c;
	timer_init(&f->silence, c->server->loop, on_silence);
	timer_start(&f->silence, SSE_KEEP_ALIVE_MS);
	call_hold(c, &events, f);
	call_begin(c, 200, "text/event-stream");
	refresh(f);
}

static int plan_feed(struct call *c, const char *sandbox_id, int64_t first,
		     bool just_one)
{
	struct slice last = http_value(&c->head, S("last-event-id"));
	struct feed *f = c->state = arena_alloc(&c->arena, 1, sizeof(*f));
	uint64_t sent = 0;

	if (last.len > 0 && !slice_to_u64(last, UINT64_C(1) << 53, &sent))
		return call_fail_field(
			c, API_INVALID, "Last-Event-ID",
			"Last-Event-ID must be the id of an event of this stream");
	*f = (struct feed){c->server, "", first, just_one, (int64_t)sent};
	REQUIRE(slice_to_str(slice_str(sandbox_id), f->sandbox_id, ID_SIZE));
	return 0;
}

static int get_events(struct call *c)
{
	struct operation_row *op = NULL;
	struct page page;
	int64_t sequence = 0;

	if (find(c, &op) < 0)
		return -1;
	if (call_wants_events(c))
		return plan_feed(c, op->sandbox_id, op->number, true);
	if (page_begin(c, &page) < 0 || page_number(c, &page, 0, &sequence) < 0)
		return -1;
	for (json_t *event; sequence < EVENTS_PER_OPERATION &&
			    (event = describe_event(op, ++sequence)) != NULL;)
		page_add_numbered(c, &page, sequence, event);
	return 0;
}

static int get_lifecycle(struct call *c)
{
	return plan_feed(c, c->sandbox->id, 1, false);
}

const struct route operation_routes[] = {
	{"GET", "/v1/operations/{operation_id}", ACCESS_KEY, .work = get},
	{"GET", "/v1/operations/{operation_id}/events", ACCESS_KEY,
	 .work = get_events, .then = follow},
	{"GET", "/v1/sandboxes/{id}/lifecycle-events", ACCESS_KEY,
	 .of_sandbox = true, .work = get_lifecycle, .then = follow},
	{0},
};
