/* An http or https URL that a caller or an operator gave. Distrusts it. */
#pragma once

#include "base/host.h"

#define URL_MAX 2048

struct url {
	bool tls;
	struct endpoint to; /* the host may be a name of one label */
	struct slice authority, path, query; /* borrowed; the last has its ? */
};

/*
 * Refuses a user, a password and a fragment. An error starts with `what`, and
 * quotes neither the path nor the query, which may be a credential.
 */
MUST_CHECK int url_parse(struct slice text, const char *what, struct url *out,
			 struct err *e);
