/*
 * A token opens one volume's content. It is derived from the volume and from
 * the API key that asked for it, so none is stored, and each ends with its key.
 * These run in work(), and a failure is the call's answer.
 */
#pragma once

#include "server/call.h"
#include "store/volumes.h"

const char *volume_salt_new(struct arena *a);
MUST_CHECK int volume_token_make(struct call *c,
				 const struct volume_row *volume,
				 const char **out);
/* Finds the volume of that id, if c->bearer opens it, and sets the tenant. */
MUST_CHECK int volume_token_check(struct call *c, const char *id,
				  struct volume_row **out);
