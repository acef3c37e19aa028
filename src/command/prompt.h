/*
 * Asking for a secret on the terminal of standard input, which never shows it.
 */
#pragma once

#include "base/buf.h"
#include "base/err.h"

/*
 * Reads one line into out, without its end. The terminal is as it was
 * afterwards, also if a signal ends or stops the process. More than out's cap
 * is ERR_LIMIT. A paste of several lines is refused, and none of it is left for
 * the shell.
 */
MUST_CHECK int prompt_hidden(const char *question, struct buf *out,
			     struct err *e);
