/*
 * `airlock run --name`, in the caller's own process: a console, and no more.
 * The sandbox's keeper is a process apart, which the first terminal starts and
 * the last one ends, so that each gets its prompt back with its own command.
 */
#pragma once

#include "sandbox/spec.h"

/* As keeper_run(). It may fork, and then returns in both processes. */
int front_run(struct spec *spec);
