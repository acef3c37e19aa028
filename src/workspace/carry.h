/* What a name's last run held back, on its way into the next. */
#pragma once

#include "workspace/record.h"

/*
 * Makes WORKSPACE_CARRIED in `r`, without the files that the host has changed
 * since `last` began. Returns how many those are, or -1.
 */
MUST_CHECK int carry_over(const struct record *last, const struct record *r,
			  struct err *e);
