/* What Firecracker's API answers, in HTTP/1.1. None of it is trusted. */
#pragma once

#include "base/err.h"
#include "base/slice.h"

#define ANSWER_MAX (8 * KIB)

/*
 * Takes all that has come since a request. Returns 1 if that is a whole answer
 * of success and no more, 0 if more must come, and otherwise -1, with the
 * answer's own complaint made safe for a terminal.
 */
MUST_CHECK int firecracker_answer(struct slice in, struct err *e);

/* The same for an answer with a body, which is then a part of `in`. */
MUST_CHECK int firecracker_answer_body(struct slice in, struct slice *body,
				       struct err *e);
