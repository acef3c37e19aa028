#include "server/lasting/verbs.h"

#define BIT(state) (1u << SANDBOX_##state)
#define ALIVE (BIT(RUNNING) | BIT(PAUSED))
#define NOT_ENDED (ALIVE | BIT(SUSPENDED))
#define ENDED (BIT(STOPPED) | BIT(FAILED))
#define UNDELETED (BIT(CREATING) | NOT_ENDED | ENDED)
#define ANY (~0u)

static const struct verb {
	unsigned allowed;
	unsigned moves; /* the states that it changes, to this one: */
	enum sandbox_state to;
} verbs[OPERATION_KINDS] = {
	[OPERATION_CREATE] = {BIT(CREATING) | BIT(RUNNING), ANY,
			      SANDBOX_RUNNING},
	[OPERATION_UPDATE] = {UNDELETED},
	[OPERATION_KILL] = {ANY, BIT(CREATING) | NOT_ENDED, SANDBOX_STOPPED},
	[OPERATION_DELETE] = {ANY, ANY, SANDBOX_DELETING},
	[OPERATION_PAUSE] = {ALIVE, ANY, SANDBOX_PAUSED},
	[OPERATION_SUSPEND] = {NOT_ENDED, ANY, SANDBOX_SUSPENDED},
	[OPERATION_STOP] = {NOT_ENDED | BIT(STOPPED), ANY, SANDBOX_STOPPED},
	[OPERATION_WAKE] = {NOT_ENDED, ANY, SANDBOX_RUNNING},
	[OPERATION_RESUME] = {NOT_ENDED, ANY, SANDBOX_RUNNING},
	[OPERATION_RESTORE] = {NOT_ENDED | ENDED, ANY, SANDBOX_RUNNING},
	[OPERATION_START] = {NOT_ENDED | ENDED, ANY, SANDBOX_RUNNING},
	[OPERATION_CHECKPOINT] = {NOT_ENDED | BIT(STOPPED)},
	[OPERATION_FORK] = {NOT_ENDED | BIT(STOPPED)},
	[OPERATION_ROLLBACK] = {NOT_ENDED | ENDED, ANY, SANDBOX_STOPPED},
	[OPERATION_ENABLE_SNAPSHOTS] = {UNDELETED},
	[OPERATION_DISABLE_SNAPSHOTS] = {UNDELETED},
};

bool verb_is_allowed(enum operation_kind kind, enum sandbox_state state)
{
	return kind < OPERATION_KINDS && (verbs[kind].allowed >> state & 1);
}

bool verb_takes_turns(enum operation_kind kind)
{
	return kind != OPERATION_UPDATE && kind != OPERATION_ENABLE_SNAPSHOTS &&
	       kind != OPERATION_DISABLE_SNAPSHOTS;
}

static const char *passage(enum sandbox_state from, enum sandbox_state to)
{
	static const char *const to_rest[SANDBOX_DELETED] = {
		[SANDBOX_PAUSED] = "pausing",
		[SANDBOX_SUSPENDED] = "suspending",
		[SANDBOX_STOPPED] = "stopping",
	};
	static const char *const from_rest[SANDBOX_DELETED] = {
		[SANDBOX_CREATING] = "creating",
		[SANDBOX_PAUSED] = "resuming",
		[SANDBOX_SUSPENDED] = "restoring",
		[SANDBOX_STOPPED] = "starting",
		[SANDBOX_FAILED] = "starting",
	};

	if (from == to || (from == SANDBOX_FAILED && to == SANDBOX_STOPPED))
		return NULL;
	return to == SANDBOX_RUNNING ? from_rest[from] : to_rest[to];
}

void verb_apply(struct sandbox_row *row, const struct operation_row *op)
{
	enum sandbox_state from = row->aim;

	if (from >= SANDBOX_DELETING || !verb_is_allowed(op->kind, from) ||
	    !(verbs[op->kind].moves >> from & 1))
		return;
	row->aim = op->restarts ? SANDBOX_RUNNING : verbs[op->kind].to;
	if (row->passing == NULL || op->kind == OPERATION_DELETE)
		row->passing =
			op->restarts ? "restoring" : passage(from, row->aim);
}
