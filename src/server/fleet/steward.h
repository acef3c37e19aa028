/*
 * What each node does for the fleet about once a second: ends the terms of
 * nodes that have fallen silent, places their sandboxes, drains itself if it
 * should, and takes up whatever has been handed to it.
 */
#pragma once

#include "server/fleet/member.h"

/* Sets f->steward. */
void steward_start(struct fleet *f);
/* Waits for the workers. NULL is harmless. */
void steward_free(struct steward *s);
