/*
 * Several servers on one database, each a node. A node holds its sandboxes
 * under a lease (store/holdings.h, keeper/fence.h), and relays requests for any
 * others to their holders. Where server->fleet is NULL there is one server, and
 * all of these but the first two do nothing, or say that everything is here.
 */
#pragma once

#include "server/call.h"
#include "store/holdings.h"
#include "store/snapshots.h"

/* Checks the settings, before there are threads: it may boot a guest. */
MUST_CHECK int fleet_prepare(struct server *s, struct err *e);
/* Once the database is open. May wait for an earlier lease to run out. */
MUST_CHECK int fleet_join(struct server *s, struct err *e);
/* Takes no more sandboxes, and with node_drain moves away those that it has. */
void fleet_leave(struct server *s);
/* Whether none is left running, after that. */
bool fleet_has_left(const struct server *s);
/* Closes its port and stops its timers; the lease is still renewed. */
void fleet_stop(struct server *s);
/* Once no call is left and the workers are idle. */
void fleet_free(struct server *s);

/* These are for any thread. */

/* "local" for a server that is no node. */
const char *fleet_node_name(const struct server *s);
/* Why requests had better go to another node; or NULL. */
const char *fleet_complaint(const struct server *s);
/* Whether this is the node that does what one must do for all. */
bool fleet_is_senior(const struct server *s);
/* Marks a new id, so that other nodes can tell who made it. */
void fleet_mark_id(const struct server *s, char id[static ID_SIZE]);

/*
 * These run in work(). Where the call is for another node they set
 * c->elsewhere and fail, so that the transaction is undone.
 */

/*
 * Once the caller is known, in a transaction that only reads: settles the usual
 * case, which spares a call that is relayed a turn at writing.
 */
MUST_CHECK int fleet_glance(struct call *c);
/* Whether that could. */
bool fleet_glances(const struct call *c);
/* Once the caller and c->sandbox are known. */
MUST_CHECK int fleet_locate(struct call *c);
/* Whether that needs a transaction, though the route may not. */
bool fleet_locates(const struct call *c);
/* Picks the node for a new sandbox, once for each call. `from` may be NULL. */
MUST_CHECK int fleet_place(struct call *c, const struct sandbox_row *row,
			   const struct snapshot_row *from);
/* Makes this node the holder of a row that has just been inserted. */
MUST_CHECK int fleet_hold(struct call *c, const struct sandbox_row *row);

/* On the loop, as then(): has c->elsewhere answer the call. */
void fleet_relay(struct call *c);

/* These run in any transaction. */

/* How this node stands to a sandbox. */
struct tenure {
	bool foreign;  /* it is not the holder */
	bool draining; /* it is to start no keeper */
	struct holding holding;
};

MUST_CHECK int fleet_read_tenure(const struct server *s, struct db *db,
				 const char *id, struct arena *a,
				 struct tenure *out, struct err *e);
/* After a round, with the row as it now is. */
MUST_CHECK int fleet_keep_tenure(struct db *db, const struct tenure *t,
				 const struct sandbox_row *row, struct err *e);
/* As sandbox_row_active() and sandbox_row_due(), of this node's. */
MUST_CHECK int fleet_list_active(const struct server *s, struct db *db,
				 struct arena *a, struct sandbox_row **out,
				 struct err *e);
MUST_CHECK int fleet_list_due(const struct server *s, struct db *db,
			      struct arena *a, struct sandbox_row **out,
			      struct err *e);
/* Whether the tenant's volumes are here. */
MUST_CHECK int fleet_is_home(const struct server *s, struct db *db,
			     const char *tenant, bool *out, struct err *e);
