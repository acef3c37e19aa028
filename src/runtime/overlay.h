/*
 * A sandbox's root on a template: the folder form, which is untrusted and never
 * changes, under a folder that takes whatever the sandbox writes.
 */
#pragma once

#include "base/buf.h"
#include "runtime/bind.h"
#include "runtime/runtime.h"

/* Starts zeroed, and needs overlay_fini(). */
struct overlay {
	/*
	 * The folder form and, unless writes stay in memory, a place for them.
	 */
	struct binds parts;
	/* For /dev, and for writes that stay in memory; 0 for the default. */
	uint64_t tmpfs_bytes;
	bool is_kept;
};

/* Outside. Adds a line to caveats if the disk limit cannot be held. */
MUST_CHECK int overlay_plan(struct overlay *o,
			    const struct runtime_shape *shape,
			    const struct ids *ids, struct buf *caveats,
			    struct err *e);

/*
 * Inside, once the parts are open, with an empty tmpfs for working folder:
 * mounts the root there, and moves into it. Its /dev and /sys are empty, and on
 * the tmpfs. Returns a read-only mount of the upper folder, attached nowhere.
 */
MUST_CHECK int overlay_mount(const struct overlay *o, struct err *e);

void overlay_fini(struct overlay *o);

/* Removes what the sandbox of this folder wrote, once it has gone. */
MUST_CHECK int overlay_remove(int folder, struct err *e);
