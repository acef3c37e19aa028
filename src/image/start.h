/* How a sandbox carries out its template's start and ready commands. */
#pragma once

#define START_ARGC 6
/* The time that a sandbox has to become ready. */
#define START_MS 120000

/*
 * A command that leaves `start` running, and ends once `ready` has succeeded,
 * or `start` has failed. Either may be NULL. argv borrows them.
 */
void start_command(const char *start, const char *ready,
		   const char *argv[static START_ARGC + 1]);
