/* Small files that presets put in a sandbox: see LINK_FILES. */
#pragma once

#include "base/err.h"
#include "base/slice.h"

/* Writes one below root. What the operator has mounted there is left alone. */
MUST_CHECK int files_place(int root, struct slice file, struct err *e);
