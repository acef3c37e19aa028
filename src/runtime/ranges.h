/*
 * The ranges of the host's ids that root gives to sandboxes: one for each
 * tenant of a state folder. They are noted there, as links NUMBER -> TENANT.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/home.h"

#define RANGES_FOLDER "ranges-1" /* the number is the format's version */

/* Above the ids that useradd and systemd hand out, and below 2^31. */
#define RANGES_START 0x70000000u
#define RANGES 4093
#define RANGE_LEN 65536u

/*
 * The first id of the tenant's range, which its first call allots. That of the
 * default tenant, or NULL, is fixed, and needs no state folder.
 */
MUST_CHECK int range_of(const struct home *home, const char *tenant,
			uid_t *first, struct err *e);
