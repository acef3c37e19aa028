/* What a container must allow for sandboxes to run in it. */
#pragma once

#include "base/err.h"

/* Each writes to standard output. */
MUST_CHECK int container_print_flags(struct err *e);
MUST_CHECK int container_print_seccomp(struct err *e);
