/*
 * What a task has printed and given, as its answer. All of it is the guest's.
 */
#pragma once

#include "server/tasks/language.h"
#include "server/tasks/output.h"
#include "wire/guest.h"

#define TASK_PRINTED_MAX MIB /* of each stream */
/* Escaping makes at most six bytes of one, and stdout may be there twice. */
#define TASK_ANSWER_MAX                                                        \
	(6 * (TASK_OUTPUT_MAX + 2 * TASK_PRINTED_MAX) + 64 * KIB)

struct printed {
	struct buf bytes;
	bool truncated;
};

struct task_result {
	struct printed out, err;
	struct task_output output;
	int exit_code;
	bool timed_out, out_of_memory;
	struct err loss; /* why the output could not be had, if it has a text */
};

void task_result_init(struct task_result *r);
void task_result_fini(struct task_result *r);

/* Keeps as much as there is room for. */
void task_result_print(struct task_result *r, enum guest_stream stream,
		       struct slice data);

/* Writes the answer, on one line. It adds its members to `object`. */
void task_result_write(struct task_result *r, const struct language *language,
		       json_t *object, struct buf *out);
