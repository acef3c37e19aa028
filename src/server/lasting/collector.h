/* Runs snapshots_collect() of server/sandboxes.h, and does so each minute. */
#pragma once

#include "server/server.h"

void collector_start(struct server *s);
/* The workers must be idle. Harmless if it was not started. */
void collector_stop(struct server *s);
