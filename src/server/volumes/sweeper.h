/* Removes the files, and then the rows, of volumes that have been deleted. */
#pragma once

#include "server/server.h"

extern const struct part volumes_part;

/* On the loop: does so soon, rather than within the minute. */
void volumes_sweep(struct server *s);
