/* The modules that a guest loads, as runtime/vm/kernel.h describes them. */
#pragma once

#include "base/buf.h"
#include "builder/kernel/parts.h"

/*
 * Appends the archive. Fails if a driver that every guest needs is neither a
 * module nor built in; a kernel with no modules is taken on trust.
 */
MUST_CHECK int modules_pack(const struct kernel_parts *parts,
			    struct slice release, struct buf *out,
			    struct err *e);
