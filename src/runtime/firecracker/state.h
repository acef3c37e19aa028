/* Stopping, saving and loading a machine of Firecracker's. */
#pragma once

#include "runtime/vm/vm.h"

/* For a struct vmm. */
MUST_CHECK int firecracker_freeze(struct vm *vm, bool frozen, struct err *e);
MUST_CHECK int firecracker_save(struct vm *vm, int memory, struct buf *machine,
				struct err *e);

/* Loads VM_MEMORY and VM_MACHINE into a new Firecracker, which stays paused. */
MUST_CHECK int firecracker_load(struct vm *vm, int api, struct err *e);
