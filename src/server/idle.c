#include "server/idle.h"

#include "server/field.h"

#define STAGES_MAX 16

enum action {
	SUSPEND,
	DELETE,
	PAUSE
};
static const char *const idle_actions[] = {"suspend", "delete", NULL};
static const char *const stage_actions[] = {"suspend", "delete", "pause", NULL};

static void set(struct sandbox_row *row, int64_t idle_ms, int action)
{
	row->idle_ms = idle_ms;
	row->idle_action = idle_ms > 0 ? stage_actions[action] : NULL;
	row->expires_at =
		idle_ms > 0 && action == DELETE ? now_ms() + idle_ms : 0;
}

static int read_seconds(struct call *c, const struct field *f, int64_t *ms)
{
	if (field_duration(c, f, ms) < 0)
		return -1;
	if (*ms % 1000 != 0)
		return call_fail_field(c, API_INVALID, f->name,
				       "%s must be whole seconds", f->name);
	return 0;
}

static bool counts_access(json_t *lifecycle, const char *set_name)
{
	json_t *conditions = json_object_get(
		json_object_get(lifecycle, "condition_sets"), set_name);

	return slice_eq(
		json_slice(json_object_get(conditions, "activity_source")),
		S("access"));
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
	    read_seconds(c,
			 FIELD("auto_lifecycle.stages.at", true, .in = stage),
			 &ms) < 0 ||
	    field_choice(
		    c, FIELD("auto_lifecycle.stages.action", true, .in = stage),
		    stage_actions, &action) < 0)
		return -1;
	if (action != DELETE)
		return 0;
	if (!counts_access(lifecycle, conditions))
		return call_fail_field(
			c, API_INVALID, "auto_lifecycle.condition_sets",
			"a stage that deletes must name a condition set whose activity_source is \"access\"");
	if (row->idle_ms == 0 || ms < row->idle_ms)
		set(row, ms, DELETE);
	return 0;
}

int idle_read_lifecycle(struct call *c, json_t *lifecycle,
			struct sandbox_row *row)
{
	json_t *stages = NULL;

	set(row, 0, SUSPEND);
	if (lifecycle != NULL &&
	    field_array(c,
			FIELD("auto_lifecycle.stages", false, 0, STAGES_MAX,
			      lifecycle),
			&stages) < 0)
		return -1;
	for (size_t i = 0; i < json_array_size(stages); i++)
		if (read_stage(c, lifecycle, json_array_get(stages, i), row) <
		    0)
			return -1;
	return 0;
}

int idle_read_create(struct call *c, struct sandbox_row *row)
{
	json_t *lifecycle = NULL;
	int action = -1;
	int64_t ms = 0;

	if (read_seconds(c, FIELD("idle_timeout"), &ms) < 0 ||
	    field_choice(c, FIELD("idle_action"), idle_actions, &action) < 0 ||
	    field_object(c, FIELD("auto_lifecycle"), &lifecycle) < 0)
		return -1;
	if (action >= 0 && ms == 0)
		return call_fail_field(c, API_INVALID, "idle_action",
				       "idle_action needs idle_timeout");
	if (lifecycle != NULL && ms > 0)
		return call_fail_field(
			c, API_INVALID, "auto_lifecycle",
			"give auto_lifecycle or idle_timeout, not both");
	if (lifecycle != NULL)
		return idle_read_lifecycle(c, lifecycle, row);
	set(row, ms, MAX(action, SUSPEND));
	return 0;
}

int idle_read_timeout(struct call *c, struct sandbox_row *row)
{
	int64_t ms = 0;

	if (read_seconds(c, FIELD("timeout", true), &ms) < 0)
		return -1;
	set(row, ms, row->expires_at > 0 ? DELETE : SUSPEND);
	return 0;
}
