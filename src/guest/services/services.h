/* The services of wire/service.h. */
#pragma once

/*
 * Runs the one that argv names, in a process of its own that has become the
 * user, and returns the status to exit with.
 */
int services_run(char *const *argv);
