/* One sandbox, from its folder's creation to its end. */
#pragma once

#include "sandbox/spec.h"

/*
 * Runs the spec's command on our standard streams, or as a resident those that
 * come on the control socket. Reports its own failures, and returns the status
 * to exit with.
 */
int keeper_run(struct spec *spec);
