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
};

void keeper_refuse(struct call *c, const struct err *e)
{
	size_t row = e->code < ARRAY_LEN(refusals) ? e->code : ERR_FAILED;
	enum api_error kind = refusals[row].kind;

	if (e->code == ERR_UNAVAILABLE) {
		keeper_refuse_absent(c, e);
		return;
	}
	if (kind == API_UNAVAILABLE && c->route->access == ACCESS_ATTACH)
		kind = API_STREAM_UNAVAILABLE;
	call_refuse(c, kind, "%s", e->text);
	if (refusals[row].reason != NULL)
		call_detail(c, "reason", refusals[row].reason);
}

void keeper_refuse_absent(struct call *c, const struct err *e)
{
	if (sandboxes_has_moved(c->server, c->sandbox->id)) {
		call_refuse(c, API_UNAVAILABLE, SANDBOX_MOVED);
		return;
	}
	sandboxes_refuse_absent(
		c, sandboxes_absent_state(c->server, c->sandbox->id), e->text);
}

bool keeper_is_broken(const struct err *e)
{
	return e != NULL && e->code != ERR_NOT_FOUND &&
	       e->code != ERR_UNAVAILABLE;
}

int keeper_require(struct call *c)
{
	if (c->sandbox->aim == SANDBOX_RUNNING)
		return 0;
	sandboxes_refuse_absent(c, c->sandbox->aim, c->sandbox->failure);
	return -1;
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
