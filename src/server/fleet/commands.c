#include "server/fleet/commands.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/units.h"
#include "server/admin/operator.h"
#include "server/fleet/pulse.h"

#define DRAIN_MS 600000
#define POLL_US 250000

/* One of these commands being carried out. */
struct task {
	struct errand errand; /* first, as work() is given it */
	struct node_row *node;
	struct holdings_count held;
};

static void task_fini(struct task *t)
{
	errand_fini(&t->errand);
}

static int check_fleet(struct db *db, const struct errand *r, struct err *e)
{
	bool prepared = false;

	if (r->settings.database != NULL &&
	    nodes_are_prepared(db, &prepared, e) < 0)
		return -1;
	if (!prepared)
		return err_set(
			e, ERR_NOT_FOUND,
			"there is no fleet: no server has run with --node-listen on this database");
	return 0;
}

static int find(struct db *db, void *arg, struct err *e)
{
	struct task *t = arg;
	struct errand *r = &t->errand;

	arena_fini(&r->arena);
	if (check_fleet(db, r, e) < 0 ||
	    node_row_get(db, r->args->operands.items[0], &r->arena, &t->node,
			 e) < 0)
		return -1;
	if (t->node == NULL)
		return err_set(
			e, ERR_NOT_FOUND,
			"there is no such node; `airlock node list` shows them");
	return holdings_count(db, t->node->term, &t->held, e);
}

static const char *state_of(const struct node_row *n)
{
	if (n->term == NULL)
		return "gone";
	if (!n->answers)
		return "silent";
	return n->leaving ? "leaving" : n->draining ? "draining" : "ready";
}

static json_t *describe(const struct node_row *n)
{
	return json_pack("{ss ss ss so sI sI sI sI ss so}", "name", n->name,
			 "state", state_of(n), "address", n->address,
			 "runtimes",
			 json_bytes(slice_trim(slice_str(n->runtimes))),
			 "sandboxes", (json_int_t)n->sandboxes, "sandboxes_max",
			 (json_int_t)n->sandboxes_max, "memory_mib",
			 (json_int_t)n->memory_mib, "memory_mib_max",
			 (json_int_t)n->memory_mib_max, "version", n->version,
			 "renewed_at", json_time(n->renewed_at));
}

static int list(struct db *db, void *arg, struct err *e)
{
	static const char *const columns[] = {
		"name",	     "state",	   "address",
		"sandboxes", "memory_mib", "memory_mib_max",
		"runtimes",  "version",	   NULL};
	AUTO(json_freep) json_t *rows = json_array();
	struct errand *r = arg;
	struct node_row *n = NULL;

	if (check_fleet(db, r, e) < 0 ||
	    node_row_list(db, &r->arena, &n, e) < 0)
		return -1;
	for (; n != NULL; n = n->next)
		json_array_append_new(rows, describe(n));
	errand_list(r, rows, columns);
	return 0;
}

static int run_list(const struct cli_args *args, struct err *e)
{
	AUTO(errand_fini) struct errand r = {0};

	errand_init(&r, args);
	return errand_run(&r, false, list, e);
}

static int set_draining(struct db *db, void *arg, struct err *e)
{
	struct task *t = arg;

	if (find(db, t, e) < 0)
		return -1;
	return node_set_draining(db, t->node->name,
				 t->errand.args->command == &node_drain_command,
				 e);
}

static int run_resume(const struct cli_args *args, struct err *e)
{
	AUTO(task_fini) struct task t = {0};

	errand_init(&t.errand, args);
	return errand_run(&t.errand, true, set_draining, e);
}

static int await_empty(struct task *t, uint64_t patience_ms, struct err *e)
{
	const struct settings *set = &t->errand.settings;
	uint64_t until_ms = node_clock_ms() + patience_ms;
	AUTO(db_freep) struct db *db = NULL;

	if (db_open(set->home.path, set->database, true, &db, e) < 0)
		return -1;
	while (t->held.all > 0 && node_clock_ms() < until_ms) {
		usleep(POLL_US);
		if (db_transact(db, false, find, t, e) < 0)
			return -1;
	}
	if (t->held.all == 0)
		return 0;
	return err_set(
		e, ERR_TIMEOUT,
		"the node still holds %" PRId64
		" sandboxes, and goes on draining; one stays while it is a task, cannot be saved, has volumes there, or no other node has its template, its runtime and room",
		t->held.all);
}

static int run_drain(const struct cli_args *args, struct err *e)
{
	AUTO(task_fini) struct task t = {0};
	const char *timeout = cli_value(args, "timeout");
	uint64_t patience_ms = DRAIN_MS;

	errand_init(&t.errand, args);
	if (timeout != NULL &&
	    units_duration(slice_str(timeout), &patience_ms, e) < 0) {
		err_prefix(e, "--timeout");
		return cli_misuse(args, e->text);
	}
	if (errand_run(&t.errand, true, set_draining, e) < 0)
		return -1;
	return patience_ms > 0 ? await_empty(&t, patience_ms, e) : 0;
}

static int inspect(struct db *db, void *arg, struct err *e)
{
	struct task *t = arg;
	int64_t volumes = 0;

	if (find(db, t, e) < 0 ||
	    node_count_volumes(db, t->node->name, &volumes, e) < 0)
		return -1;
	if (t->node->answers)
		return err_set(
			e, ERR_DENIED,
			"the node is running; drain it, and stop its server");
	if (volumes > 0 && !cli_flag(t->errand.args, "force"))
		return err_set(e, ERR_DENIED,
			       "the node has the files of %" PRId64
			       " volumes; --force gives them up",
			       volumes);
	return 0;
}

static int forget(struct db *db, void *arg, struct err *e)
{
	const struct task *t = arg;
	AUTO(arena_fini) struct arena a = {0};
	struct node_row *now = NULL;

	if (node_end_term(db, t->node, e) < 0 ||
	    node_row_get(db, t->node->name, &a, &now, e) < 0)
		return -1;
	if (now != NULL && now->term != NULL)
		return err_set(e, ERR_DENIED, "the node has come back");
	return node_row_delete(db, t->node->name, e);
}

/* Ending a term takes the same patience here as it does of a node. */
static int run_rm(const struct cli_args *args, struct err *e)
{
	AUTO(task_fini) struct task t = {0};
	AUTO(db_freep) struct db *db = NULL;
	const struct settings *set = &t.errand.settings;

	errand_init(&t.errand, args);
	if (errand_run(&t.errand, false, inspect, e) < 0)
		return -1;
	if (t.node->term != NULL)
		for (uint64_t until_ms =
			     node_clock_ms() + pulse_patience_ms(t.node);
		     node_clock_ms() < until_ms;)
			usleep(POLL_US);
	if (db_open(set->home.path, set->database, true, &db, e) < 0)
		return -1;
	return db_transact(db, true, forget, &t, e);
}

const struct cli_command node_list_command = {
	.name = "node list",
	.summary = "Show the fleet's nodes, and how full each is",
	.options =
		(const struct cli_option[]){{"json", NULL, "One object a line"},
					    {0}},
	.run = run_list,
};

const struct cli_command node_drain_command = {
	.name = "node drain",
	.operands = "NAME",
	.summary = "Move every sandbox off a node, and give it no more",
	.details =
		"Each that runs is suspended, and woken on another node. On the namespace runtime\n"
		"that keeps its files and ends its processes. The node goes on relaying, and\n"
		"stays drained, across restarts too, until `airlock node resume`.",
	.options =
		(const struct cli_option[]){
			{"timeout", "DURATION",
			 "How long to wait for it to be empty (default: 10m); 0 does not wait"},
			{0}},
	.min_operands = 1,
	.max_operands = 1,
	.run = run_drain,
};

const struct cli_command node_resume_command = {
	.name = "node resume",
	.operands = "NAME",
	.summary = "Let a drained node take sandboxes again",
	.min_operands = 1,
	.max_operands = 1,
	.run = run_resume,
};

const struct cli_command node_rm_command = {
	.name = "node rm",
	.operands = "NAME",
	.summary = "Forget a node that has stopped",
	.details =
		"If it may still have a lease, this waits for that to run out.",
	.options =
		(const struct cli_option[]){
			{"force", NULL, "Even if it has volumes"}, {0}},
	.min_operands = 1,
	.max_operands = 1,
	.run = run_rm,
};
