/* One sandbox, from its folder's creation to its end. */
#pragma once

#include "sandbox/spec.h"

struct keeping;

/*
 * Runs the spec's command on our standard streams, or as a resident those that
 * come on the control socket. Reports its own failures, and returns the status
 * to exit with. With a keeping, it runs those of the terminals that join.
 */
int keeper_run(struct spec *spec, struct keeping *keeping);
