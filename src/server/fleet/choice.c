#include "server/fleet/choice.h"

#include "image/names.h"
#include "runtime/choice.h"

/* The emptiest of a few is nearly as good as the emptiest of all. */
#define SAMPLE 8
#define ALL 100000
#define FULL ((int64_t)1000000)

int64_t choice_memory_mib(const struct server *s, const struct sandbox_row *row)
{
	return row->memory_mib > 0 ? row->memory_mib
				   : (int64_t)(s->settings->memory_bytes / MIB);
}

static void describe_template(struct choice *c, const struct sandbox_row *row)
{
	struct label *label = arena_alloc(c->arena, 1, sizeof(*label));
	const char *name = row->template_digest != NULL ? row->template_digest
							: row->template_source;
	struct err ignored; /* the node that gets it will say */

	if (strcmp(name, TEMPLATE_HOST) == 0) {
		c->need.runtime = "namespace";
		c->need.prefers_microvm = false;
	} else if (label_parse(name, label, &ignored) == 0) {
		label_complete(label);
		c->need.template = (struct node_template){
			row->template_tenant, label->name, label->tag,
			label->digest};
	}
}

int choice_describe(const struct server *s, struct choice *c,
		    const struct sandbox_row *row, struct err *e)
{
	struct node_row *home = NULL;

	c->need.memory_mib = choice_memory_mib(s, row);
	if (runtime_rank(row->runtime) > 0)
		c->need.runtime = row->runtime;
	else
		c->need.prefers_microvm = true;
	describe_template(c, row);
	if (row->volumes != NULL &&
	    node_row_home(c->db, row->tenant, c->arena, &home, e) < 0)
		return -1;
	c->need.node = home != NULL ? home->name : NULL;
	return 0;
}

static bool has_room(const struct choice *c, const struct node_row *n)
{
	return n->sandboxes < n->sandboxes_max &&
	       n->memory_mib + c->need.memory_mib <= n->memory_mib_max;
}

/* The lower the better: room comes first, then the boundary, then the load. */
static int64_t cost(const struct choice *c, const struct node_row *n)
{
	bool weaker = c->need.prefers_microvm &&
		      strcmp(n->runtimes, " namespace ") == 0;
	bool stays = c->stays && c->need.first != NULL &&
		     strcmp(n->name, c->need.first) == 0;
	int64_t load = MAX(FULL * n->sandboxes / MAX(n->sandboxes_max, 1),
			   FULL * n->memory_mib / MAX(n->memory_mib_max, 1));

	if (!has_room(c, n))
		return 4 * FULL + load;
	return (weaker ? 2 * FULL : 0) + (stays ? -1 : load);
}

/* Returns how many there were. */
static int choose_among(struct choice *c, size_t most, struct err *e)
{
	struct node_row *n = NULL;
	int count = 0;

	if (node_row_candidates(c->db, &c->need, most, c->arena, &n, e) < 0)
		return -1;
	for (c->node = n; n != NULL; n = n->next, count++)
		if (cost(c, n) < cost(c, c->node))
			c->node = n;
	c->has_room = c->node != NULL && has_room(c, c->node);
	return count;
}

int choice_make(struct choice *c, struct err *e)
{
	int count = choose_among(c, SAMPLE, e);

	if (count == SAMPLE && !c->has_room)
		count = choose_among(c, ALL, e);
	return MIN(count, 0);
}

int choice_make_do(struct choice *c, struct err *e)
{
	c->need = (struct node_need){.first = c->need.first,
				     .memory_mib = c->need.memory_mib};
	c->stays = true;
	return choice_make(c, e);
}
