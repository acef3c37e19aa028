/*
 * Reaching the one vault of a state folder, and starting it if there is none.
 */
#pragma once

#include "base/err.h"

#define VAULT_LOG "vault.log" /* in the state folder: its standard error */

/*
 * Returns a connected socket, without waiting for a new vault to be ready.
 * ERR_UNAVAILABLE means that another process is starting one: try again.
 */
MUST_CHECK int vault_dial(const char *home_path, struct err *e);
