/* E2B's templates: building, naming and listing them. */
#pragma once

#include "server/call.h"

/*
 * On a worker: our name for what E2B calls a template, whose tag may be
 * "default" or a build's id. It lasts as long as the call.
 */
const char *e2b_template_name(struct call *c, const char *id);

/* In slow(): removes all the tags of a template, and answers. */
MUST_CHECK int e2b_template_delete(struct call *c, const char *id);
