/*
 * Whether KVM works. A /dev/kvm may open and make machines, and yet stop a
 * stock kernel, so only a boot tells. The answer is kept in the state folder
 * until the host boots again, or the guest kernel or the VMM changes.
 */
#pragma once

#include <sys/stat.h>

#include "runtime/vm/vm.h"

/* A line that changes when the file does, for what is kept in the state folder.
 */
void file_put_identity(struct buf *out, const char *what,
		       const struct stat *st);

/* Whether the caller may open /dev/kvm, or /dev/net/tun. With the remedy. */
MUST_CHECK int kvm_reachable(struct err *e);
MUST_CHECK int tun_reachable(struct err *e);

/*
 * Whether this VMM, whose executable is `program`, boots the guest kernel.
 * Blocks for a boot unless the answer is known; of many callers at once, one
 * boots. A failure with e->sys set is no answer, and is not kept. The caller
 * must have one thread.
 */
MUST_CHECK int kvm_probe(const struct vmm *vmm, const char *program,
			 const struct runtime_machine *machine, struct err *e);

/* Boots whatever is known. A failure never replaces a success. */
MUST_CHECK int kvm_probe_afresh(const struct vmm *vmm, const char *program,
				const struct runtime_machine *machine,
				struct err *e);

/* kvm_probe() for QEMU. Of the shape it needs only `machine`. */
MUST_CHECK int kvm_check(const struct runtime_shape *shape, struct err *e);
