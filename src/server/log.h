/*
 * The server's log: a JSON object a line, on standard error. Any thread may
 * write to it, and none waits for its reader: lines are dropped and counted.
 */
#pragma once

#include <jansson.h>

#include "base/err.h"

MUST_CHECK int server_log_start(struct err *e);
/* Waits briefly for what is unwritten. */
void server_log_stop(void);

/* Takes fields, an object or NULL, which must hold no secret or token. */
void server_log(const char *level, const char *event, json_t *fields);
/* An error that no caller will hear of. */
void server_log_error(const char *event, const struct err *e);
