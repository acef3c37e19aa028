/*
 * The "host" template: this machine's programs, and none of its settings or
 * data. Of /etc it takes only what packages need in order to work.
 */
#pragma once

#include "image/template.h"
#include "runtime/bind.h"

/*
 * While the host is in view: fills the empty folder `root`, and adds to `binds`
 * what must be mounted in it.
 */
MUST_CHECK int host_template_build(int root, struct binds *binds,
				   struct err *e);
