/* E2B's templates: building, naming and listing them. */
#pragma once

#include "server/call.h"

/*
 * On a worker: our name for what E2B calls a template, whose tag may be
 * "default" or a build's id. It lasts as long as the call.
 */
const char *e2b_template_name(struct call *c, const char *id);

/* Answers 403 if the calling key's templates are the operator's to choose. */
MUST_CHECK int templates_may_change(struct call *c);

/* In slow(): removes all the tags of a template, and answers. */
MUST_CHECK int e2b_template_delete(struct call *c, const char *id);
