/*
 * One task, from its sandbox's start to its answer. However the call ends, the
 * sandbox is destroyed.
 */
#pragma once

#include "server/call.h"
#include "server/tasks/language.h"

struct task_request {
	const struct language *language;
	struct task_source source;
	int64_t timeout_ms;
};

/* For then(): runs it in c->sandbox, which is new. r lasts as long as c. */
void task_start(struct call *c, const struct task_request *r);
