/* A folder of the host's as a layer. */
#pragma once

#include "builder/draft.h"

/*
 * The same files always give the same blob. No link is followed, no mount is
 * entered, and sockets are left out. What the caller owns becomes root's. A
 * folder that holds the state folder is refused.
 */
MUST_CHECK int pack_folder(struct draft *d, int folder,
			   char digest[static DIGEST_SIZE], struct err *e);
