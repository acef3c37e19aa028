/*
 * What a request says is to become of a sandbox that nobody uses, and what
 * wakes it. sandbox_row_next() says when that is due. A failure is the call's
 * answer.
 */
#pragma once

#include "server/field.h"

/* idle_timeout and idle_action, or auto_lifecycle. */
MUST_CHECK int idle_read_create(struct call *c, struct sandbox_row *row);
/* A value of auto_lifecycle; NULL for the default. */
MUST_CHECK int idle_read_lifecycle(struct call *c, json_t *lifecycle,
				   struct sandbox_row *row);
/* The field timeout, which moves the first stage. */
MUST_CHECK int idle_read_timeout(struct call *c, struct sandbox_row *row);
/* As field_duration(), but in whole seconds. */
MUST_CHECK int idle_read_seconds(struct call *c, const struct field *f,
				 int64_t *ms);

struct idle_stage {
	int64_t after_ms; /* 0, with no action, if there is none */
	const char *action;
};

struct idle_stage idle_first_stage(const struct sandbox_row *row);
