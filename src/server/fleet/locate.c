/*
 * Which node a call is for. This is settled in the transaction that does the
 * call's work, so a node never acknowledges work on what it does not hold.
 */
#include <stdlib.h>

#include "server/e2b/access.h"
#include "server/fleet/choice.h"
#include "server/fleet/pulse.h"
#include "server/placement.h"
#include "store/sessions.h"
#include "store/volumes.h"

static int refuse(struct call *c, const char *why)
{
	return call_fail(c, API_UNAVAILABLE, "%s; try again", why);
}

static int go_to(struct call *c, const struct node_row *node)
{
	if (fleet_is_self(c->server->fleet, node))
		return 0;
	c->elsewhere = node;
	return -1;
}

static const char *own_term(struct call *c)
{
	const struct node_lease lease = pulse_lease(c->server->fleet->pulse);

	return arena_str(&c->arena, slice_str(lease.term));
}

static bool may_write(const struct call *c)
{
	return c->route->writes || !slice_eq(c->head.method, S("GET"));
}

static bool may_wake(const struct call *c)
{
	return may_write(c) && !slice_eq(c->head.method, S("DELETE")) &&
	       !slice_eq(c->head.method, S("PATCH"));
}

/*
 * One at rest stays with its holder, which has its audit log, if it could wake
 * there. Otherwise *holder becomes a node where it could; which takes it, when
 * the call reaches it.
 */
static int reconsider(struct call *c, const char *id, struct node_row **holder)
{
	struct fleet *f = c->server->fleet;
	struct choice choice = {c->db, &c->arena, .stays = true};
	struct sandbox_row *row = c->sandbox;

	if (row == NULL &&
	    sandbox_row_get(c->db, id, &c->arena, &row, &c->error) < 0)
		return -1;
	if (row == NULL || row->has_keeper)
		return 0;
	choice.need.first =
		c->relayed || *holder == NULL ? f->self.name : (*holder)->name;
	if (choice_describe(c->server, &choice, row, &c->error) < 0 ||
	    choice_make(&choice, &c->error) < 0)
		return -1;
	if (!choice.has_room)
		return 0;
	*holder = choice.node;
	if (fleet_is_self(f, choice.node) &&
	    holding_move(c->db, id, choice.node->term, &c->error) < 0)
		return -1;
	return 0;
}

static int go_to_holder(struct call *c, const char *id)
{
	struct node_row *holder = NULL;
	struct holding h;

	if (holding_get(c->db, id, &c->arena, &h, &c->error) < 0)
		return -1;
	bool may_move = !h.awake && may_wake(c);

	if (!may_move && h.term != NULL && strcmp(h.term, own_term(c)) == 0)
		return 0;
	if ((h.term != NULL && node_row_of_term(c->db, h.term, &c->arena,
						&holder, &c->error) < 0) ||
	    (may_move && reconsider(c, id, &holder) < 0))
		return -1;
	if (holder == NULL)
		return refuse(c, "the sandbox is moving to another node");
	return go_to(c, holder);
}

/* Where these find nothing, the route says so itself. */

static int locate_session(struct call *c, const char *id)
{
	struct session_row *row = NULL;

	if (session_row_get(c->db, id, &c->arena, &row, &c->error) < 0)
		return -1;
	return row != NULL ? go_to_holder(c, row->sandbox_id) : 0;
}

/* Any node can follow an operation, but its holder hears of it at once. */
static int locate_operation(struct call *c, const char *id)
{
	struct operation_row *op = NULL;
	struct node_row *holder = NULL;
	struct holding h = {0};

	if (operation_row_get(c->db, id, &c->arena, &op, &c->error) < 0)
		return -1;
	if (op == NULL || op->state > OPERATION_RUNNING ||
	    strcmp(op->tenant, c->principal.tenant) != 0)
		return 0;
	if (holding_get(c->db, op->sandbox_id, &c->arena, &h, &c->error) < 0 ||
	    node_row_of_term(c->db, h.term, &c->arena, &holder, &c->error) < 0)
		return -1;
	return holder != NULL && holder->answers ? go_to(c, holder) : 0;
}

static int locate_action(struct call *c, const char *id)
{
	size_t len = strlen(id);
	struct node_row *node = NULL;

	if (len < NODE_NUMBER_DIGITS || c->relayed)
		return 0;
	if (node_row_of_number(c->db,
			       strtol(id + len - NODE_NUMBER_DIGITS, NULL, 16),
			       &c->arena, &node, &c->error) < 0)
		return -1;
	return node != NULL && node->term != NULL ? go_to(c, node) : 0;
}

/* A tenant keeps its home for as long as that is in service, or has volumes. */
static int locate_home(struct call *c, const char *tenant)
{
	struct node_row *home = NULL;
	int moved = 0;

	if (node_row_home(c->db, tenant, &c->arena, &home, &c->error) < 0)
		return -1;
	if ((home == NULL || home->term == NULL ||
	     (home->draining && !fleet_is_emptying(c->server->fleet))) &&
	    may_write(c) && c->principal.tenant != NULL)
		moved = node_set_home(c->db, tenant,
				      c->server->fleet->self.name, &c->error);
	if (moved != 0 || home == NULL)
		return MIN(moved, 0);
	if (home->term != NULL)
		return go_to(c, home);
	return slice_starts(slice_str(c->route->path), S("/volume"))
		       ? refuse(c, "the node that has the volumes is down")
		       : 0;
}

static int locate_volume(struct call *c, const char *id)
{
	struct volume_row *row = NULL;

	if (volume_row_get(c->db, id, &c->arena, &row, &c->error) < 0)
		return -1;
	return row != NULL ? locate_home(c, row->tenant) : 0;
}

/* For the routes that have no sandbox: the first whose path fits. */
static const struct locator {
	const char *prefix;
	const char *parameter; /* or NULL for the caller's tenant */
	int (*locate)(struct call *c, const char *value);
} locators[] = {
	{"/v1/sessions/", "session_id", locate_session},
	{"/v1/operations/", "operation_id", locate_operation},
	{"/api/actions/", "action_id", locate_action},
	{"/volumecontent/", "volume", locate_volume},
	{"/volumes", NULL, locate_home},
	{"/templates/uploads/", "tenant", locate_home},
	{"/templates", NULL, locate_home},
	{"/v1/templates", NULL, locate_home},
	{"/v2/templates", NULL, locate_home},
	{"/v3/templates", NULL, locate_home},
};

static const struct locator *locator_of(const struct route *r)
{
	for (size_t i = 0; i < ARRAY_LEN(locators); i++)
		if (slice_starts(slice_str(r->path),
				 slice_str(locators[i].prefix)))
			return &locators[i];
	return NULL;
}

static bool only_reads_database(const struct call *c)
{
	return !may_write(c) && c->route->slow == NULL &&
	       c->route->then == NULL;
}

bool fleet_locates(const struct call *c)
{
	return c->server->fleet != NULL && locator_of(c->route) != NULL;
}

int fleet_locate(struct call *c)
{
	if (c->server->fleet == NULL || only_reads_database(c))
		return 0;
	if (c->sandbox != NULL)
		return go_to_holder(c, c->sandbox->id);

	const struct locator *l = locator_of(c->route);
	if (l == NULL)
		return 0;
	if (l->parameter == NULL)
		return l->locate(c, c->principal.tenant);

	const char *value = call_parameter(c, l->parameter);
	return http_is_token(slice_str(value)) ? l->locate(c, value) : 0;
}

bool fleet_glances(const struct call *c)
{
	const struct route *r = c->route;

	return c->server->fleet != NULL && !c->relayed && may_write(c) &&
	       (r->of_sandbox || route_enters_sandbox(r) ||
		r->access == ACCESS_ATTACH);
}

/* *id stays NULL unless the call names a sandbox that is its caller's. */
static int name_sandbox(struct call *c, const char **id)
{
	struct session_row *session = NULL;
	struct sandbox_row *row = c->sandbox;
	bool attaches = c->route->access == ACCESS_ATTACH;
	char ours[ID_SIZE];

	if (row == NULL) {
		const char *given =
			call_parameter(c, attaches ? "session_id" : "id");

		if (route_is_e2b(c->route) &&
		    e2b_id_read(slice_str(given), ours))
			given = ours;
		if (!http_is_token(slice_str(given)))
			return 0;
		if ((attaches ? session_row_get(c->db, given, &c->arena,
						&session, &c->error)
			      : sandbox_row_get(c->db, given, &c->arena, &row,
						&c->error)) < 0)
			return -1;
	}
	if (session != NULL)
		*id = session->sandbox_id;
	else if (row != NULL && strcmp(row->tenant, c->principal.tenant) == 0)
		*id = row->id;
	return 0;
}

int fleet_glance(struct call *c)
{
	struct node_row *holder = NULL;
	struct holding h = {0};
	const char *id = NULL;

	if (name_sandbox(c, &id) < 0 ||
	    (id != NULL &&
	     holding_get(c->db, id, &c->arena, &h, &c->error) < 0))
		return -1;
	if (!h.awake || h.term == NULL || strcmp(h.term, own_term(c)) == 0)
		return 0;
	if (node_row_of_term(c->db, h.term, &c->arena, &holder, &c->error) < 0)
		return -1;
	return holder != NULL && holder->answers ? go_to(c, holder) : 0;
}

/* A template that was built a moment ago is at home, and not yet listed. */
static int make_do(struct call *c, struct choice *choice)
{
	struct node_row *home = NULL;

	if (choice->need.node != NULL)
		return refuse(
			c, "the node that has the volumes takes no sandboxes");
	if (node_row_home(c->db, c->principal.tenant, &c->arena, &home,
			  &c->error) < 0)
		return -1;
	if (home != NULL && !c->relayed)
		choice->need.first = home->name;
	return choice_make_do(choice, &c->error);
}

int fleet_place(struct call *c, const struct sandbox_row *row,
		const struct snapshot_row *from)
{
	struct choice choice = {c->db, &c->arena, .stays = c->relayed};
	struct sandbox_row named = *row;

	if (c->server->fleet == NULL || TAKE_LEAVING(c->placed, true))
		return 0;
	named.tenant = c->principal.tenant;
	if (from == NULL)
		placement_name(c->server->settings, &named);
	if (choice_describe(c->server, &choice, &named, &c->error) < 0)
		return -1;
	choice.need.first = c->server->fleet->self.name;
	choice.need.first_has_template = c->relayed || choice.need.node != NULL;
	if (choice.need.node != NULL)
		choice.need.first = choice.need.node;
	if (choice_make(&choice, &c->error) < 0 ||
	    (choice.node == NULL && make_do(c, &choice) < 0))
		return -1;
	if (!choice.has_room)
		return call_fail(c, API_CAPACITY,
				 "no node has room for this sandbox");
	return go_to(c, choice.node);
}

int fleet_hold(struct call *c, const struct sandbox_row *row)
{
	struct node_row *self = NULL;

	if (c->server->fleet == NULL)
		return 0;
	if (node_row_of_term(c->db, own_term(c), &c->arena, &self, &c->error) <
	    0)
		return -1;
	if (self == NULL)
		return refuse(c, "this node has lost its lease");
	return holding_insert(c->db, row->id, self->term,
			      choice_memory_mib(c->server, row), &c->error);
}
