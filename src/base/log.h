/* Messages for the operator on standard error. Distrusts what it prints. */
#pragma once

#include "base/cdefs.h"

/*
 * Writes "airlock: text\n" at once. Line feeds in the text are kept; any other
 * control character is escaped, so quoted input cannot drive a terminal.
 */
void log_say(const char *fmt, ...) PRINTF(1, 2);
