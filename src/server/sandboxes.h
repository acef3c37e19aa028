/*
 * The sandbox service, which every API translates to. A request is written to
 * the database, in the call's transaction; sandboxes_review() then has a keeper
 * carry it out. After a crash, the next server does so instead.
 */
#pragma once

#include "sandbox/resident.h"
#include "server/call.h"
#include "store/snapshots.h"

/*
 * These run in work(), and a failure is the call's answer.
 *
 * Reads from c->json what a create and a task have in common (template,
 * runtime, env, resources, metadata, network_policy, actions, webhook_url),
 * admits the sandbox and makes it c->sandbox. `wish` has whatever else is to be
 * set.
 */
MUST_CHECK int sandboxes_create(struct call *c, const struct sandbox_row *wish,
				struct operation_row **out);
/*
 * The same with nothing read from c->json.
 * For both, the template may be a snapshot's id or name.
 */
MUST_CHECK int sandboxes_admit(struct call *c, const struct sandbox_row *wish,
			       struct operation_row **out);
/* Makes the tenant's sandbox of that id c->sandbox, or answers 404. */
MUST_CHECK int sandboxes_find(struct call *c, const char *id);
bool sandboxes_made_by_caller(const struct call *c,
			      const struct sandbox_row *row);
/*
 * Restarts the idle clock of c->sandbox, and has it woken if it sleeps and its
 * wakes_on allows. Answers 409 if it is not then running, or on its way there.
 */
MUST_CHECK int sandboxes_use(struct call *c);
/* The same for starting a command, or attaching to one. */
MUST_CHECK int sandboxes_use_for_command(struct call *c);
/* Stores c->sandbox after a change, such as to its deadline. */
MUST_CHECK int sandboxes_save(struct call *c);

/*
 * Queues an operation on c->sandbox, or answers 409 if its aim does not allow
 * that. One that finds nothing left to do succeeds. For any kind that makes no
 * snapshot but a suspend's or a stop's.
 */
MUST_CHECK int sandboxes_request(struct call *c, enum operation_kind kind,
				 const char *argument,
				 struct operation_row **out);
/* The same, with all that `wish` says: files_only, snapshot, restarts. */
MUST_CHECK int sandboxes_request_as(struct call *c,
				    const struct operation_row *wish,
				    struct operation_row **out);
/* A suspend where that saves memory, and else a pause. */
enum operation_kind sandboxes_sleep_kind(const struct sandbox_row *row);

/*
 * Has a snapshot made of c->sandbox: (*out)->snapshot. Of `wish` it reads the
 * label, the name, files_only and the tier, which is TIER_MANUAL or TIER_KEPT.
 * Once it is ready it takes its name from any other.
 */
MUST_CHECK int sandboxes_checkpoint(struct call *c,
				    const struct snapshot_row *wish,
				    struct operation_row **out);

#define FORKS_MAX 100

struct fork {
	struct sandbox_row *row; /* may be changed, and stored again */
	struct operation_row *creation;
};

/*
 * Makes `count` sandboxes like c->sandbox, from one snapshot of it; or none.
 * Reviewing c->sandbox sets them going.
 */
MUST_CHECK int sandboxes_fork(struct call *c, size_t count, struct fork **forks,
			      struct operation_row **out);

/* By id or name, among those that the caller may use; or answers 404. */
MUST_CHECK int snapshots_find(struct call *c, const char *name,
			      struct snapshot_row **out);
/* Answers 409 if its sandbox needs it. In then(), call snapshots_collect(). */
MUST_CHECK int snapshots_delete(struct call *c, struct snapshot_row *snapshot);

/* Each reads only that field. */
MUST_CHECK int sandboxes_read_metadata(struct call *c, struct sandbox_row *row);
MUST_CHECK int sandboxes_read_resources(struct call *c,
					struct sandbox_row *row);

/* The two halves of making one, for a wish that needs no more admitting. */
struct sandbox_row *sandboxes_new_row(struct call *c,
				      const struct sandbox_row *wish);
MUST_CHECK int sandboxes_insert(struct call *c, struct sandbox_row *row,
				struct operation_row **out);
/* The two policies last asked of c->sandbox, unless its keeper refused them. */
MUST_CHECK int sandboxes_read_policy(struct call *c, struct sandbox_row *out);
/* Answers 409, with the state and, if it sleeps, the way to wake it. */
void sandboxes_refuse_absent(struct call *c, enum sandbox_state state,
			     const char *cause);

/*
 * In any transaction: adds an operation, and stores the row with its new aim.
 */
MUST_CHECK int sandboxes_queue(struct db *db, struct sandbox_row *row,
			       const struct operation_row *wish,
			       struct arena *a, struct operation_row **out,
			       struct err *e);
/* An update's argument, if it has one, is a row's two policies. */
const char *sandboxes_write_update(struct arena *a,
				   const struct sandbox_row *wanted);
void sandboxes_read_update(const struct operation_row *op, struct arena *a,
			   struct sandbox_row *wanted);

/* The rest are for the loop, and none calls back before it returns. */

/* Carries out whatever the database now asks of this sandbox. */
void sandboxes_review(struct server *s, const char *id);
/* The same, unless that is under way. */
void sandboxes_attend(struct server *s, const char *id);
/* Frees the room of the snapshots that nothing needs any more. */
void snapshots_collect(struct server *s);
/* For the dispatcher, at the end of a call that has used a sandbox. */
void sandboxes_end_use(struct call *c);
/*
 * Whether a call to its keeper was cut short by a suspend, and may be resumed.
 */
bool sandboxes_is_asleep(struct server *s, const char *id);
/* The state to report of one that has turned out not to run. */
enum sandbox_state sandboxes_absent_state(struct server *s, const char *id);
/* Whether it has turned out to be another node's. */
#define SANDBOX_MOVED "the sandbox has moved to another node; try again"
bool sandboxes_has_moved(struct server *s, const char *id);
/* Restarts its idle clock. */
void sandboxes_note_use(struct server *s, const char *id);
/* No call is using it: does what is due if it has been idle for long enough. */
void sandboxes_note_idle(struct server *s, const char *id);
/* Deletes it, with no call to answer. */
void sandboxes_destroy(struct server *s, const char *id);

/* Embedded in its owner. Cancelling is harmless when it is idle or zeroed. */
struct sandbox_waiter {
	void (*on_event)(struct sandbox_waiter *w, const struct err *e);
	bool out_of_memory; /* once it has ended: a process died at its limit */
	struct sandbox *sandbox;
	enum {
		WAITS_FOR_START,
		WAITS_FOR_CHANGE,
		WAITS_FOR_END,
		WAITS_FOR_OPERATION
	} kind;
	const char *operation;
	uint64_t since; /* how many rounds had begun when it came */
	bool due;
	LIST_ENTRY(sandbox_waiter) link;
};

/*
 * Calls on_event once: with NULL when the sandbox runs, so that its keeper may
 * be called, or with the reason why it is not going to.
 */
void sandboxes_await(struct server *s, const char *id, struct sandbox_waiter *w,
		     void (*on_event)(struct sandbox_waiter *w,
				      const struct err *e));
/* Calls on_event once, with NULL, when its row or operations have changed. */
void sandboxes_watch(struct server *s, const char *id, struct sandbox_waiter *w,
		     void (*on_event)(struct sandbox_waiter *w,
				      const struct err *e));
/* The same when its end has been recorded, after sandboxes_destroy(). */
void sandboxes_await_gone(struct server *s, const char *id,
			  struct sandbox_waiter *w,
			  void (*on_event)(struct sandbox_waiter *w,
					   const struct err *e));
/* The same when the operation, which must outlive the wait, has ended. */
void sandboxes_await_operation(struct server *s, const struct operation_row *op,
			       struct sandbox_waiter *w,
			       void (*on_event)(struct sandbox_waiter *w,
						const struct err *e));
void sandbox_waiter_cancel(struct sandbox_waiter *w);

/*
 * For then(): runs next() once c->sandbox runs, as then() itself is run; or
 * answers why it never will.
 */
void sandboxes_when_running(struct call *c, void (*next)(struct call *c));

/*
 * For then(): sees the operation through, reads *op again, and c->sandbox too
 * if it is still there, and runs next(), which may be NULL, even if the caller
 * has left. If the operation has not succeeded, answers why instead.
 */
void sandboxes_when_done(struct call *c, struct operation_row *op,
			 void (*next)(struct call *c));
/* The same, but runs next() however it has ended. It may be any sandbox's. */
void sandboxes_when_ended(struct call *c, struct operation_row *op,
			  void (*next)(struct call *c));

/* For a call to its keeper. Good until the handler returns. */
struct resident sandboxes_keeper(struct server *s, const char *id);
/*
 * The name of its folder, good until the next call. The id must be well formed.
 */
const char *sandboxes_folder_id(const char *id);

/* Whether any is being recorded or ended. */
bool sandboxes_busy(const struct server *s);
/* Lets them all run on without us. The workers must be idle. */
void sandboxes_leave(struct server *s);
