/* Which template and runtime a sandbox gets, by the operator's defaults,
 * aliases and minimum. */
#pragma once

#include "server/call.h"

/* Checks those settings, before there are threads: it may boot a guest. */
MUST_CHECK int placement_prepare(struct server *s, struct err *e);

/* Without ":latest". */
struct slice template_name_short(struct slice name);

/* Completes the row. A failure is the call's answer. */
MUST_CHECK int placement_choose(struct call *c, struct sandbox_row *row);
