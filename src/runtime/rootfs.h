/*
 * A sandbox's file system: the host template on a tmpfs or another under an
 * overlay, the operator's mounts, and nothing else of the host.
 */
#pragma once

#include "base/buf.h"
#include "runtime/bind.h"
#include "runtime/overlay.h"
#include "runtime/view.h"

#define ROOTFS_GUEST "/run/airlock/airlock-guest"

/* Starts zeroed, and needs rootfs_fini(). */
struct rootfs {
	struct binds mounts; /* the operator's, and the guest program */
	struct hidden hidden;
	struct view view;
	bool on_template; /* other than the host's; then there is */
	struct overlay overlay;
	int upper;	     /* and, once it is entered, this */
	uint64_t size_bytes; /* of its tmpfs, or 0 */
	bool writes_to_host;
};

/* Outside: checks the shape. Adds a line to caveats for each lesser trouble. */
MUST_CHECK int rootfs_plan(struct rootfs *fs, const struct runtime_shape *shape,
			   const struct ids *ids,
			   const struct mount_table *table, struct buf *caveats,
			   struct err *e);

/*
 * In new user and mount namespaces, while we have the keeper's ids: opens what
 * the sandbox's own could not reach.
 */
MUST_CHECK int rootfs_open(struct rootfs *fs, const struct ids *ids,
			   struct err *e);

/* In new user, mount and pid namespaces: builds it and makes it the root. */
MUST_CHECK int rootfs_enter(struct rootfs *fs, const struct ids *ids,
			    struct err *e);

void rootfs_fini(struct rootfs *fs);
