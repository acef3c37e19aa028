/*
 * The files that a namespace sandbox with a name finds again. All of them are
 * an earlier run's work, and the host never looks inside.
 */
#pragma once

#include "base/buf.h"
#include "runtime/bind.h"

/*
 * Outside, once the operator's mounts are in the list. On "host", which has no
 * overlay, adds mounts for the two homes.
 */
MUST_CHECK int kept_files_plan(struct binds *mounts,
			       const struct runtime_shape *shape,
			       const struct ids *ids, struct buf *caveats,
			       struct err *e);
