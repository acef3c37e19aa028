/* What the kernel has counted in a sandbox's cgroups. */
#pragma once

#include "runtime/cgroup.h"

/* Bytes, tasks or microseconds. Leaves *out alone if nothing has counted. */
void cgroups_usage(const struct cgroups *set, enum controller what,
		   uint64_t *out);
