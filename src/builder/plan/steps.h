/* A plan's steps, with the meanings that E2B gives them. Blocks. */
#pragma once

#include "builder/dockerfile/build.h"
#include "image/plan.h"

#define PLAN_PLACE_SIZE 24

/*
 * Builds the template and gives it its names. `uploads` is the folder of the
 * archives that COPY reads. `place` follows the work: "base", a step's number,
 * or "finalize".
 */
MUST_CHECK int plan_build(struct draft *draft, const struct plan *p,
			  struct spec *spec, int uploads,
			  char place[static PLAN_PLACE_SIZE],
			  struct template **out, struct err *e);
