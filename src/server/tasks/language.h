/*
 * The languages of tasks. Each has a runner, which takes the task on standard
 * input, so that neither code nor arguments are in any argv. If the task gives
 * an output, the runner leaves it in TASK_OUTPUT_PATH as it exits, apart from
 * all that the code prints.
 */
#pragma once

#include <jansson.h>

#include "base/buf.h"

#define TASK_OUTPUT_PATH "/tmp/.task-output"

struct task_source {
	const char *code;
	const char *entrypoint; /* an identifier, or empty */
	json_t *args;
};

struct language {
	const char *const *argv;
	void (*put_input)(struct buf *out, const struct task_source *source);
	bool outputs_json; /* or else text */
};

/* They have the same order, and the first is the default. Names end in NULL. */
extern const char *const language_names[];
extern const struct language languages[];
