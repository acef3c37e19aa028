/*
 * The volumes that a sandbox mounts. Its row has them as a JSON array of
 * objects, each with an id, a name and a path.
 */
#pragma once

#include "sandbox/spec.h"
#include "server/call.h"

/* These two run in work(), and a failure is the call's answer. */

/* Reads the field volumeMounts. */
MUST_CHECK int volumes_read_mounts(struct call *c, struct sandbox_row *wish);
/* Once a new sandbox has been placed: answers 409 if it cannot have them. */
MUST_CHECK int volumes_admit(struct call *c, const struct sandbox_row *row);

/* Whether it works on copies of its volumes, and so has them to itself. */
bool volumes_are_copied_by(const struct sandbox_row *row);
/* Where it has that volume; or NULL. */
const char *volumes_path_in(const struct sandbox_row *row, const char *id,
			    struct arena *a);

/* As E2B shows them. */
json_t *volumes_describe_mounts(const struct sandbox_row *row);
void volumes_add_to_spec(const struct sandbox_row *row, struct spec *spec);
