/* Tells the other nodes which templates this one has. */
#pragma once

#include "server/fleet/member.h"

/* Blocks. *told is what the database has, or NULL if that is not known. */
MUST_CHECK int advert_refresh(const struct fleet *f, json_t **told,
			      struct err *e);
