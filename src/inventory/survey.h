/* Every secret that a program started by this user in a folder could read. */
#pragma once

#include "inventory/finding.h"

/*
 * Searches the folder, which is a real path, then the environment, then the
 * user's own files, and never the state folder. Runs no program.
 */
void survey(const char *folder, const char *state_folder, struct findings *out);
