#include "server/field.h"
#include "server/sandboxes.h"
#include "server/tasks/actions.h"
#include "server/tasks/task.h"

#define TIMEOUT_DEFAULT_MS 60000
#define TIMEOUT_MAX_MS 3600000
#define ENTRYPOINT_LEN 128

/* A number of seconds, or a duration. */
static int read_timeout(struct call *c, int64_t *out)
{
	const json_t *value = json_object_get(c->json, "timeout");
	double ms = json_number_value(value) * 1000;

	if (!json_is_number(value))
		return field_duration(
			c, FIELD("timeout", .min = 1, .max = TIMEOUT_MAX_MS),
			out);
	if (ms < 1 || ms > TIMEOUT_MAX_MS)
		return call_fail_field(
			c, API_INVALID, "timeout",
			"timeout must be from 0.001 to %d seconds",
			TIMEOUT_MAX_MS / 1000);
	*out = (int64_t)ms;
	return 0;
}

static bool is_identifier(struct slice name)
{
	for (size_t i = 0; i < name.len; i++)
		if (!ascii_is_alnum(name.ptr[i]) &&
		    !slice_has(S("_$"), name.ptr[i]))
			return false;
	return name.len == 0 || !slice_has(S("0123456789"), name.ptr[0]);
}

static int read_source(struct call *c, struct task_source *out)
{
	out->entrypoint = "";
	if (field_string(c, FIELD("code", .required = true), &out->code) < 0 ||
	    field_string(c, FIELD("entrypoint", .max = ENTRYPOINT_LEN),
			 &out->entrypoint) < 0)
		return -1;
	if (!is_identifier(slice_str(out->entrypoint)))
		return call_fail_field(c, API_INVALID, "entrypoint",
				       "entrypoint must be a function's name");
	out->args = json_object_get(c->json, "args");
	if (out->args == NULL || json_is_null(out->args)) {
		out->args = json_object();
		REQUIRE(json_object_set_new(c->json, "args", out->args) == 0);
	}
	return 0;
}

static int admit_task(struct call *c)
{
	struct task_request *r = arena_alloc(&c->arena, 1, sizeof(*r));
	struct sandbox_row wish = {.ephemeral = true};
	struct operation_row *creation = NULL;
	int language = 0;

	c->state = r;
	r->timeout_ms = TIMEOUT_DEFAULT_MS;
	if (read_source(c, &r->source) < 0 ||
	    read_timeout(c, &r->timeout_ms) < 0 ||
	    field_choice(c, FIELD("language"), language_names, &language) < 0)
		return -1;
	r->language = &languages[language];
	return sandboxes_create(c, &wish, &creation);
}

static void run_task(struct call *c)
{
	task_start(c, c->state);
}

const struct route task_routes[] = {
	{"POST", "/api/tasks", ACCESS_KEY, BODY_JSON, .work = admit_task,
	 .then = run_task},
	{"POST", "/api/actions/{action_id}", ACCESS_KEY, BODY_JSON,
	 .while_draining = true, .then = actions_answer},
	{0},
};
