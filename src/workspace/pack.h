/* A folder as an archive. No link is followed, and each name gets a copy. */
#pragma once

#include "base/err.h"

#define OVERLAY_OPAQUE "user.overlay.opaque"

/* An overlay's upper folder, which is a sandbox's work. */
MUST_CHECK int pack_changes(int upper, int out, struct err *e);
/* A folder of the host's, as an overlay with `mask` on top would show it. */
MUST_CHECK int pack_view(int folder, int mask, int out, struct err *e);
