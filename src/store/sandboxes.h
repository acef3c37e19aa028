/*
 * What is wanted of each sandbox, and the operations that bring it about. Call
 * these inside a transaction. Whatever is read lives in the arena. Times are
 * milliseconds since 1970.
 */
#pragma once

#include "store/db.h"

/* Stored as these numbers. */
enum sandbox_state {
	SANDBOX_CREATING,
	SANDBOX_RUNNING,
	SANDBOX_PAUSED,
	SANDBOX_SUSPENDED,
	SANDBOX_STOPPED,
	SANDBOX_FAILED,
	SANDBOX_DELETING,
	SANDBOX_DELETED, /* has no row */
};

const char *sandbox_state_name(enum sandbox_state state);

static inline bool sandbox_is_asleep(enum sandbox_state state)
{
	return state == SANDBOX_PAUSED || state == SANDBOX_SUSPENDED;
}

/* Bits: what wakes a sandbox, or keeps it awake. */
enum activity {
	ACTIVITY_ACCESS = 1,
	ACTIVITY_COMMAND = 2,
	ACTIVITY_GUEST = 4,
};

/* Texts are NULL, and numbers 0, when unset. */
struct sandbox_row {
	const char *id, *tenant, *key_id, *name;
	enum sandbox_state state;
	enum sandbox_state aim; /* its state once its operations have ended */
	const char *passing;	/* such as "pausing", meanwhile */
	const char *failure;
	const char *caveats; /* lines, on limits that are not enforced */

	const char *template;	     /* as the caller knows it */
	const char *template_source; /* after aliases */
	const char *template_tenant; /* who owns that */
	const char *template_digest;
	const char *runtime; /* as asked for; once it runs, the one in use */
	int64_t vcpu, memory_mib, disk_mib;

	/* Each of these is JSON. */
	const char *metadata;	      /* an object */
	const char *env;	      /* an object */
	const char *policy;	      /* normalised; NULL allows nothing */
	const char *effective_policy; /* with its profiles, if any */
	const char *profiles;	      /* an array of names */
	const char *actions;	      /* an array of names */
	const char *volumes;	      /* for the keeper's spec */

	const char *webhook_url;
	bool webhook_trusted; /* the operator named it, not the caller */
	bool ephemeral;	      /* ends with the server that made it */

	bool repoliced; /* by a key other than key_id */

	int64_t incarnation; /* how many keepers it has been given */
	const char *head;    /* the snapshot that it would come back from */
	bool head_files_only;
	bool has_keeper;    /* its last is not known to have ended */
	bool saves_memory;  /* known once it has run */
	const char *origin; /* the snapshot that it was made from */
	const char *loss_reason, *loss; /* what it has last had to leave */

	/*
	 * From used_at. To sleep is to suspend if memory is saved, else pause.
	 */
	int64_t idle_pause_ms, idle_sleep_ms, idle_suspend_ms, idle_delete_ms;
	int64_t used_at;
	unsigned wakes_on, heeds; /* activities; access is always heeded */
	/*
	 * Use does not put off the deadline. It holds only while the sandbox is
	 * awake, and each waking sets it deadline_ms ahead.
	 */
	int64_t deadline_at, deadline_ms;
	bool deadline_sleeps;	  /* or else it deletes */
	bool deadline_files_only; /* it sleeps by a suspend without memory */
	int64_t checkpoint_ms, checkpoint_at, retention_ms; /* its schedule */

	int64_t expires_at; /* when it is deleted, unless it is used */
	int64_t due_at;	    /* only read: no later than sandbox_row_next() */
	int64_t created_at, updated_at;
	struct sandbox_row *next; /* in a list */
};

/* As the API shows it. */
const char *sandbox_row_state_name(const struct sandbox_row *row);
/* In the struct alone, as sandbox_row_touch() does in the database. */
void sandbox_row_restart_clock(struct sandbox_row *row, int64_t now);

MUST_CHECK int sandbox_row_insert(struct db *db, const struct sandbox_row *row,
				  struct err *e);
/* Writes all of it, so it must not be from a list. */
MUST_CHECK int sandbox_row_update(struct db *db, const struct sandbox_row *row,
				  struct err *e);
/* Rows of other tables that refer to it should cascade. */
MUST_CHECK int sandbox_row_delete(struct db *db, const char *id, struct err *e);
/* Of any tenant. *out is NULL if there is none. */
MUST_CHECK int sandbox_row_get(struct db *db, const char *id, struct arena *a,
			       struct sandbox_row **out, struct err *e);
/*
 * Lists leave out env and the policies. A tenant's, newest first, from below
 * that id.
 */
MUST_CHECK int sandbox_row_list(struct db *db, const char *tenant,
				const char *below, size_t most, struct arena *a,
				struct sandbox_row **out, struct err *e);
/* Those that a new server has to look after. */
MUST_CHECK int sandbox_row_active(struct db *db, struct arena *a,
				  struct sandbox_row **out, struct err *e);
MUST_CHECK int sandbox_row_of_head(struct db *db, const char *snapshot,
				   struct arena *a, struct sandbox_row **out,
				   struct err *e);
/*
 * One of the tenant's that has not failed, and whose policy has this UUID, in
 * lower case; or NULL.
 */
MUST_CHECK int sandbox_id_of_reference(struct db *db, const char *tenant,
				       const char *uuid, struct arena *a,
				       const char **out, struct err *e);
/* Some of those whose due_at has come. */
MUST_CHECK int sandbox_row_due(struct db *db, int64_t now, struct arena *a,
			       struct sandbox_row **out, struct err *e);
/* Restarts its idle clock, unless it has ended. */
MUST_CHECK int sandbox_row_touch(struct db *db, const char *id, int64_t now,
				 struct err *e);

/* Of a tenant's sandboxes that run, sleep or are being started. */
struct sandbox_usage {
	int64_t count, vcpu, memory_mib, disk_mib;
	int64_t ended; /* how many others are stopped or failed */
};

MUST_CHECK int sandbox_usage(struct db *db, const char *tenant,
			     struct sandbox_usage *out, struct err *e);

enum operation_kind {
	OPERATION_CREATE,
	OPERATION_UPDATE,
	OPERATION_KILL,
	OPERATION_DELETE,
	OPERATION_PAUSE,
	OPERATION_SUSPEND,
	OPERATION_STOP,
	OPERATION_WAKE,
	OPERATION_RESUME,
	OPERATION_RESTORE,
	OPERATION_START,
	OPERATION_CHECKPOINT,
	OPERATION_FORK,
	OPERATION_ROLLBACK,
	OPERATION_ENABLE_SNAPSHOTS,
	OPERATION_DISABLE_SNAPSHOTS,
	OPERATION_KINDS,
};

/* What is next to be done to a sandbox unasked. */
struct sandbox_due {
	int64_t at; /* or 0 for nothing */
	enum operation_kind kind;
	enum {
		DUE_IF_IDLE,
		DUE_BY_DEADLINE,
		DUE_BY_SCHEDULE
	} why;
};

struct sandbox_due sandbox_row_next(const struct sandbox_row *row);

enum operation_state {
	OPERATION_QUEUED,
	OPERATION_RUNNING,
	OPERATION_SUCCEEDED,
	OPERATION_FAILED,
	OPERATION_CANCELED,
};

const char *operation_kind_name(enum operation_kind kind);
const char *operation_state_name(enum operation_state state);

struct operation_row {
	int64_t number; /* among its sandbox's, from 1; only read */
	const char *id, *tenant, *sandbox_id;
	enum operation_kind kind;
	enum operation_state state;
	const char *argument; /* JSON; dropped at its end */
	const char *snapshot; /* that it makes, or goes back to */
	bool files_only;      /* it saves, or brings back, no memory */
	bool restarts;	      /* of a rollback */
	int64_t incarnation;  /* that it has started */
	const char *error_code, *error;
	enum sandbox_state outcome; /* the sandbox's, at its end */
	int64_t created_at, started_at, completed_at;
	struct operation_row *next; /* in a list */
};

MUST_CHECK int operation_row_insert(struct db *db,
				    const struct operation_row *row,
				    struct err *e);
MUST_CHECK int operation_row_update(struct db *db,
				    const struct operation_row *row,
				    struct err *e);
/* Of any tenant. *out is NULL if there is none. */
MUST_CHECK int operation_row_get(struct db *db, const char *id, struct arena *a,
				 struct operation_row **out, struct err *e);
/* A sandbox's, oldest first. Only the first reads their arguments. */
MUST_CHECK int operation_row_unfinished(struct db *db, const char *sandbox_id,
					struct arena *a,
					struct operation_row **out,
					struct err *e);
MUST_CHECK int operation_row_history(struct db *db, const char *sandbox_id,
				     int64_t from, size_t most, struct arena *a,
				     struct operation_row **out, struct err *e);
/* Drops some of those that ended before that time. */
MUST_CHECK int operation_row_tidy(struct db *db, int64_t before, struct err *e);
