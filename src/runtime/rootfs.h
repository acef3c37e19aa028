/*
 * A sandbox's file system: the template on a tmpfs, the operator's mounts, and
 * nothing else of the host.
 */
#pragma once

#include "base/buf.h"
#include "runtime/bind.h"
#include "runtime/runtime.h"

#define ROOTFS_GUEST "/run/airlock/airlock-guest"

/* Starts zeroed, and needs rootfs_fini(). */
struct rootfs {
	struct binds mounts; /* the operator's, and the guest program */
	struct hidden hidden;
	uint64_t size_bytes; /* or 0 */
	bool writes_to_host;
};

/* Outside: checks the shape. Adds a line to caveats for each lesser trouble. */
MUST_CHECK int rootfs_plan(struct rootfs *fs, const struct runtime_shape *shape,
			   const struct ids *ids,
			   const struct mount_table *table, struct buf *caveats,
			   struct err *e);

/* In new user, mount and pid namespaces: builds it and makes it the root. */
MUST_CHECK int rootfs_enter(struct rootfs *fs, const struct ids *ids,
			    struct err *e);

void rootfs_fini(struct rootfs *fs);
