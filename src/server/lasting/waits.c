/*
 * The calls of server/sandboxes.h that hold a request until something happens.
 */
#include "server/data/keeper.h"
#include "server/sandboxes.h"

/*
 * In the call's arena. It stands in c->state while an operation is read again.
 */
struct waiting {
	struct sandbox_waiter waiter;
	struct call *call;
	void (*next)(struct call *c);
	struct operation_row *op;
	bool must_succeed;
	void *state;
};

static void on_gone(void *owner)
{
	sandbox_waiter_cancel(owner);
}

static struct waiting *hold(struct call *c, const struct call_events *events,
			    void (*next)(struct call *c))
{
	struct waiting *w = arena_alloc(&c->arena, 1, sizeof(*w));

	w->call = c;
	w->next = next;
	call_hold(c, events, &w->waiter);
	return w;
}

static void on_running(struct sandbox_waiter *waiter, const struct err *e)
{
	const struct waiting *w = CONTAINER_OF(waiter, struct waiting, waiter);

	if (e == NULL) {
		call_continue(w->call, NULL, w->next);
		return;
	}
	keeper_refuse_absent(w->call, e);
	call_finish(w->call);
}

void sandboxes_when_running(struct call *c, void (*next)(struct call *c))
{
	static const struct call_events events = {on_gone};

	sandboxes_await(c->server, c->sandbox->id,
			&hold(c, &events, next)->waiter, on_running);
}

static int refuse(struct call *c, const struct operation_row *op)
{
	struct slice code = slice_str(op->error_code);

	if (op->state == OPERATION_CANCELED)
		return call_fail(c, API_CONFLICT,
				 "the sandbox was killed or deleted meanwhile");
	return call_fail(c,
			 slice_eq(code, S("conflict")) ? API_CONFLICT
			 : slice_eq(code, S("invalid_request"))
				 ? API_INVALID
				 : API_OPERATION_FAILED,
			 "%s", op->error);
}

static int read_again(struct call *c)
{
	const struct waiting *w = c->state;
	struct operation_row *op = NULL;
	struct sandbox_row *row = NULL;

	c->state = w->state;
	if (operation_row_get(c->db, w->op->id, &c->arena, &op, &c->error) <
		    0 ||
	    (c->sandbox != NULL &&
	     sandbox_row_get(c->db, c->sandbox->id, &c->arena, &row,
			     &c->error) < 0))
		return -1;
	if (op == NULL)
		return call_fail(c, API_NOT_FOUND,
				 "there is no such operation");
	*w->op = *op;
	if (row != NULL)
		c->sandbox = row;
	return w->must_succeed && op->state != OPERATION_SUCCEEDED
		       ? refuse(c, op)
		       : 0;
}

static void on_ended(struct sandbox_waiter *waiter, UNUSED const struct err *e)
{
	struct waiting *w = CONTAINER_OF(waiter, struct waiting, waiter);

	w->state = w->call->state;
	w->call->state = w;
	call_continue(w->call, read_again, w->next);
}

static void await_end(struct call *c, struct operation_row *op,
		      bool must_succeed, void (*next)(struct call *c))
{
	static const struct call_events events = {on_gone, .persists = true};
	struct waiting *w = hold(c, &events, next);

	w->op = op;
	w->must_succeed = must_succeed;
	sandboxes_await_operation(c->server, op, &w->waiter, on_ended);
}

void sandboxes_when_done(struct call *c, struct operation_row *op,
			 void (*next)(struct call *c))
{
	await_end(c, op, true, next);
}

void sandboxes_when_ended(struct call *c, struct operation_row *op,
			  void (*next)(struct call *c))
{
	await_end(c, op, false, next);
}
