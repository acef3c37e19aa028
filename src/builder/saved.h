/*
 * Images on a disk: an OCI layout or what `docker save` writes, as a folder or
 * as an archive. All of it is distrusted.
 */
#pragma once

#include "builder/draft.h"

/*
 * Each returns 1 once the draft has the image's layers and *out its manifest,
 * with strings in the arena; or 0 if this is no image, and may be a root. The
 * first reads fd from where it stands.
 */
MUST_CHECK int saved_from_archive(struct draft *d, int fd, struct arena *arena,
				  struct manifest *out, struct err *e);
MUST_CHECK int saved_from_folder(struct draft *d, int folder,
				 struct arena *arena, struct manifest *out,
				 struct err *e);
