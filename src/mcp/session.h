/*
 * The Model Context Protocol on standard input and output, in the revisions
 * that open with `initialize` and in those that do not. Distrusts the client:
 * no message reaches the policy, or anything of the host's.
 */
#pragma once

#include "sandbox/spec.h"

/* Serves one sandbox until the input ends or a signal comes. */
MUST_CHECK int session_run(struct spec *spec, struct err *e);
