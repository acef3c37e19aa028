/* From a sandbox's row to its keeper. */
#pragma once

#include "sandbox/resident.h"
#include "server/server.h"
#include "store/sandboxes.h"
#include "store/snapshots.h"

/* The policy that its keeper is to enforce, as JSON. */
const char *launch_policy(const struct sandbox_row *row);

struct launch_source {
	const struct snapshot_row *snapshot; /* NULL for its template */
	bool files_only;
	const char *term; /* under which a node holds it; or NULL */
};

/* Fills a fresh spec, which borrows from the row and the source. */
MUST_CHECK int launch_describe(const struct server *s,
			       const struct sandbox_row *row,
			       const struct launch_source *source,
			       struct spec *spec, struct err *e);

/* As resident_start(). */
MUST_CHECK int launch_keeper(const struct server *s,
			     const struct sandbox_row *row,
			     const struct launch_source *source,
			     struct resident_launch *out, struct err *e);
