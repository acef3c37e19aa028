#include "server/data/retention.h"

#include "server/data/keeper.h"
#include "server/data/live.h"

#define INVITING_MAX 1000
#define SPARED 1000
/* Well above all that pruning must leave, so that it is seldom done. */
#define CROWDED 4000

/* Stands in c->state meanwhile. */
struct pruning {
	void *state;
	void (*next)(struct call *c);
	struct strings in_use; /* ids of sessions and of processes */
};

int retention_admit(struct call *c, struct session_grant *g)
{
	struct session_count count;

	if (session_row_count(c->db, c->sandbox->id, now_ms(), &count,
			      &c->error) < 0)
		return -1;
	if (!session_is_command(&g->row) && count.inviting >= INVITING_MAX)
		return call_fail(
			c, API_RATE_LIMITED,
			"a sandbox may have %d watch and port sessions whose tokens are good; revoke some, or wait",
			INVITING_MAX);
	g->crowded = count.all >= CROWDED;
	return 0;
}

static bool is_in_use(const struct pruning *p, const char *id)
{
	for (size_t i = 0; i < p->in_use.n; i++)
		if (session_ids_match(id, p->in_use.items[i]))
			return true;
	return false;
}

static int prune(struct call *c)
{
	const struct pruning *p = c->state;
	struct db_row *old = NULL;

	if (session_row_list_old(c->db, c->sandbox->id, now_ms(), SPARED,
				 &c->arena, &old, &c->error) < 0)
		return -1;
	for (; old != NULL; old = old->next)
		if (!is_in_use(p, old->at[0].text) &&
		    session_row_delete(c->db, old->at[0].text, &c->error) < 0)
			return -1;
	return 0;
}

static void resume(struct call *c)
{
	const struct pruning *p = c->state;

	c->state = p->state;
	p->next(c);
}

static void on_process(void *owner, const struct resident_process *process)
{
	struct call *c = ((struct question *)owner)->call;
	struct pruning *p = c->state;

	strings_add(&p->in_use, &c->arena, slice_str(process->session));
}

static void on_listed(struct call *c, const struct err *e)
{
	struct pruning *p = c->state;

	if (e != NULL) {
		question_finish(c, e);
		return;
	}
	live_list(c->sandbox->id, &c->arena, &p->in_use);
	call_continue(c, prune, resume);
}

void retention_apply(struct call *c, const struct session_grant *g,
		     void (*next)(struct call *c))
{
	struct pruning *p = arena_alloc(&c->arena, 1, sizeof(*p));

	*p = (struct pruning){c->state, next};
	c->state = p;
	if (!g->crowded) {
		resume(c);
		return;
	}

	struct question *q = question_begin(c, on_listed);
	q->pending = resident_list(&q->keeper,
				   &(struct resident_query){.brief = true},
				   on_process, question_done, q);
}
