#include "server/data/keeper.h"

#include "server/sandboxes.h"

static const struct {
	enum api_error kind;
	const char *reason;
} refusals[] = {
	[ERR_FAILED] = {API_UNAVAILABLE},
	[ERR_INVALID] = {API_INVALID},
	[ERR_NOT_FOUND] = {API_CONFLICT, "session_ended"},
	[ERR_DENIED] = {API_BUSY},
	[ERR_LIMIT] = {API_RATE_LIMITED},
	[ERR_TIMEOUT] = {API_UNAVAILABLE},
	[ERR_UNAVAILABLE] = {API_CONFLICT, "sandbox_not_running"},
};

void keeper_refuse(struct call *c, const struct err *e)
{
	size_t row = e->code < ARRAY_LEN(refusals) ? e->code : ERR_FAILED;
	enum api_error kind = refusals[row].kind;

	if (kind == API_UNAVAILABLE && c->route->access == ACCESS_ATTACH)
		kind = API_STREAM_UNAVAILABLE;
	call_refuse(c, kind, "%s", e->text);
	if (refusals[row].reason != NULL)
		call_detail(c, "reason", refusals[row].reason);
}

void keeper_refuse_absent(struct call *c, const struct err *e)
{
	struct err absent = *e;

	absent.code = ERR_UNAVAILABLE;
	keeper_refuse(c, &absent);
}

int keeper_require(struct call *c)
{
	enum sandbox_state state = c->sandbox->state;

	if (state == SANDBOX_RUNNING || state == SANDBOX_CREATING)
		return 0;
	return sandboxes_use(c);
}

static void on_gone(void *owner)
{
	struct question *q = owner;

	resident_call_free(TAKE(q->pending));
}

struct question *question_begin(struct call *c,
				void (*then)(struct call *c,
					     const struct err *e))
{
	static const struct call_events events = {on_gone, .persists = true};
	struct question *q = arena_alloc(&c->arena, 1, sizeof(*q));

	*q = (struct question){c, sandboxes_keeper(c->server, c->sandbox->id),
			       NULL, then};
	call_hold(c, &events, q);
	return q;
}

void question_done(void *owner, const struct err *e)
{
	struct question *q = owner;

	resident_call_free(TAKE(q->pending));
	q->then(q->call, e);
}

void question_finish(struct call *c, const struct err *e)
{
	if (e != NULL)
		keeper_refuse(c, e);
	call_finish(c);
}
