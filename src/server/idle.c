#include "server/idle.h"

#define STAGES_MAX 16
#define SLEEP_USUAL_MS (INT64_C(6) * 3600000)

enum action {
	SUSPEND,
	DELETE,
	PAUSE,
	SLEEP, /* what a caller gets who names none */
	ACTIONS,
};
static const char *const stage_actions[] = {"suspend", "delete", "pause", NULL};
/* In the order of the bits of enum activity. */
static const char *const sources[] = {"access", "command", "guest_activity",
				      NULL};
static const char *const wakers[] = {"access", "command", NULL};

static int64_t *after_ms(struct sandbox_row *row, enum action action)
{
	int64_t *const stages[ACTIONS] = {
		&row->idle_suspend_ms, &row->idle_delete_ms,
		&row->idle_pause_ms, &row->idle_sleep_ms};

	return stages[action];
}

static enum action first_action(struct sandbox_row *row)
{
	enum action first = SLEEP;

	for (enum action a = 0; a < ACTIONS; a++)
		if (*after_ms(row, a) > 0 &&
		    (*after_ms(row, first) == 0 ||
		     *after_ms(row, a) < *after_ms(row, first)))
			first = a;
	return first;
}

struct idle_stage idle_first_stage(const struct sandbox_row *row)
{
	struct sandbox_row copy = *row;
	enum action action = first_action(&copy);
	int64_t ms = *after_ms(&copy, action);

	if (action == SLEEP)
		action = row->saves_memory || row->state == SANDBOX_CREATING
				 ? SUSPEND
				 : PAUSE;
	return (struct idle_stage){ms, ms > 0 ? stage_actions[action] : NULL};
}

int idle_read_seconds(struct call *c, const struct field *f, int64_t *ms)
{
	if (field_duration(c, f, ms) < 0)
		return -1;
	if (*ms % 1000 != 0)
		return call_fail_field(c, API_INVALID, f->name,
				       "%s must be whole seconds", f->name);
	return 0;
}

/* Its bit; or 0. */
static unsigned activity_named(const char *const *names, const json_t *name)
{
	for (unsigned i = 0; names[i] != NULL; i++)
		if (slice_eq(json_slice(name), slice_str(names[i])))
			return 1u << i;
	return 0;
}

static unsigned source_of(json_t *lifecycle, const char *set_name)
{
	json_t *set = json_object_get(
		json_object_get(lifecycle, "condition_sets"), set_name);

	if (slice_eq(json_slice(json_object_get(set, "kind")),
		     S("guest_activity")))
		return ACTIVITY_GUEST;
	return activity_named(sources, json_object_get(set, "activity_source"));
}

static int read_stage(struct call *c, json_t *lifecycle, json_t *stage,
		      struct sandbox_row *row)
{
	const char *conditions = NULL;
	int action = SUSPEND;
	int64_t ms = 0;

	if (field_string(c,
			 FIELD("auto_lifecycle.stages.condition_set", true,
			       .in = stage),
			 &conditions) < 0 ||
	    idle_read_seconds(
		    c, FIELD("auto_lifecycle.stages.at", true, .in = stage),
		    &ms) < 0 ||
	    field_choice(
		    c, FIELD("auto_lifecycle.stages.action", true, .in = stage),
		    stage_actions, &action) < 0)
		return -1;

	unsigned source = source_of(lifecycle, conditions);
	if (action == DELETE && source != ACTIVITY_ACCESS)
		return call_fail_field(
			c, API_INVALID, "auto_lifecycle.condition_sets",
			"a stage that deletes must name a condition set whose activity_source is \"access\"");
	if (source == 0)
		return call_fail_field(
			c, API_INVALID, "auto_lifecycle.condition_sets",
			"a stage must name a condition set whose activity_source is \"access\", \"command\" or \"guest_activity\"");
	row->heeds |= source & ~(unsigned)ACTIVITY_ACCESS;

	int64_t *at = after_ms(row, (enum action)action);
	*at = *at > 0 ? MIN(*at, ms) : ms;
	return 0;
}

static int read_wake(struct call *c, json_t *lifecycle, struct sandbox_row *row)
{
	json_t *wake = NULL, *on = NULL;

	if (field_object(c, FIELD("auto_lifecycle.wake", .in = lifecycle),
			 &wake) < 0 ||
	    (wake != NULL &&
	     field_array(c, FIELD("auto_lifecycle.wake.on", .in = wake), &on) <
		     0))
		return -1;
	for (size_t i = 0; i < json_array_size(on); i++) {
		unsigned activity =
			activity_named(wakers, json_array_get(on, i));

		if (activity == 0)
			return call_fail_field(
				c, API_INVALID, "auto_lifecycle.wake.on",
				"auto_lifecycle.wake.on may hold \"access\" and \"command\"");
		row->wakes_on |= activity;
	}
	return 0;
}

/* Swapped times would else delete what was meant to be suspended. */
static int check_order(struct call *c, struct sandbox_row *row)
{
	static const enum action order[] = {PAUSE, SUSPEND, DELETE};
	enum action last = PAUSE;

	for (size_t i = 0; i < ARRAY_LEN(order); i++) {
		int64_t ms = *after_ms(row, order[i]);

		if (ms == 0)
			continue;
		if (ms < *after_ms(row, last))
			return call_fail_field(
				c, API_INVALID, "auto_lifecycle.stages",
				"the %s stage would never come, as the %s stage is sooner",
				stage_actions[last], stage_actions[order[i]]);
		last = order[i];
	}
	return 0;
}

int idle_read_lifecycle(struct call *c, json_t *lifecycle,
			struct sandbox_row *row)
{
	json_t *stages = NULL;

	for (enum action a = 0; a < ACTIONS; a++)
		*after_ms(row, a) = 0;
	row->wakes_on = row->heeds = 0;
	if (lifecycle == NULL) {
		row->idle_sleep_ms = SLEEP_USUAL_MS;
		return 0;
	}
	if (field_array(c,
			FIELD("auto_lifecycle.stages", false, 0, STAGES_MAX,
			      lifecycle),
			&stages) < 0)
		return -1;
	for (size_t i = 0; i < json_array_size(stages); i++)
		if (read_stage(c, lifecycle, json_array_get(stages, i), row) <
		    0)
			return -1;
	return check_order(c, row) < 0 ? -1 : read_wake(c, lifecycle, row);
}

int idle_read_create(struct call *c, struct sandbox_row *row)
{
	json_t *lifecycle = NULL;
	int action = SLEEP;
	int64_t ms = 0;

	if (idle_read_seconds(c, FIELD("idle_timeout"), &ms) < 0 ||
	    field_choice(c, FIELD("idle_action"), stage_actions, &action) < 0 ||
	    field_object(c, FIELD("auto_lifecycle"), &lifecycle) < 0)
		return -1;
	if (action != SLEEP && ms == 0)
		return call_fail_field(c, API_INVALID, "idle_action",
				       "idle_action needs idle_timeout");
	if (lifecycle != NULL && ms > 0)
		return call_fail_field(
			c, API_INVALID, "auto_lifecycle",
			"give auto_lifecycle or idle_timeout, not both");
	if (ms == 0)
		return idle_read_lifecycle(c, lifecycle, row);
	*after_ms(row, (enum action)action) = ms;
	if (action != DELETE)
		row->wakes_on = ACTIVITY_ACCESS | ACTIVITY_COMMAND;
	return 0;
}

int idle_read_timeout(struct call *c, struct sandbox_row *row)
{
	return idle_read_seconds(c, FIELD("timeout", true),
				 after_ms(row, first_action(row)));
}
