/* What comes before a sandbox: its mask, and what earlier ones have left. */
#pragma once

#include "workspace/record.h"

/* For a locked record that has only its terms. */
MUST_CHECK int begin(struct record *r, struct err *e);
