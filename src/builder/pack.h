/* A folder of the host's as a layer. */
#pragma once

#include "builder/draft.h"
#include "sandbox/hide.h"

/*
 * The same files always give the same blob. No link is followed, no mount is
 * entered, and sockets are left out. What the caller owns becomes root's. A
 * folder that holds anything hidden, or lies in it, is refused.
 */
MUST_CHECK int pack_folder(struct draft *d, int folder,
			   const struct hide_set *hidden,
			   char digest[static DIGEST_SIZE], struct err *e);
