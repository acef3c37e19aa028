/* Whose rights a service has. */
#pragma once

#include "guest/account.h"

/*
 * As account_become(). But where the sandbox has a root, a service whose name
 * has SERVICE_ENVD keeps root's access to files: only what it makes is the
 * account's.
 */
MUST_CHECK int service_become(const char *name, const struct account *a,
			      struct err *e);
