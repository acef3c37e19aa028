/*
 * The routes to a volume's content. The service of wire/volume.h does the work:
 * in the microVM that is running with the volume, or else in airlock-volume.
 * What it says is distrusted, and is passed on as it comes.
 */
#pragma once

#include "server/call.h"

/* Each is a route's work(), and the last is their then(). */
MUST_CHECK int content_stat(struct call *c);
MUST_CHECK int content_change(struct call *c);
MUST_CHECK int content_remove(struct call *c);
MUST_CHECK int content_list(struct call *c);
MUST_CHECK int content_mkdir(struct call *c);
MUST_CHECK int content_read(struct call *c);
MUST_CHECK int content_write(struct call *c);
void content_start(struct call *c);
