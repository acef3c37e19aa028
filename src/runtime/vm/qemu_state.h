/* Stopping, saving and loading a machine of QEMU's, through its monitor. */
#pragma once

#include "runtime/vm/vm.h"

#define QEMU_RAM "microvm.ram" /* its name for the guest's memory */

/* For a struct vmm. */
MUST_CHECK int qemu_freeze(struct vm *vm, bool frozen, struct err *e);
MUST_CHECK int qemu_save(struct vm *vm, int memory, struct buf *machine,
			 struct err *e);

/* Gives vm->machine to a QEMU that awaits it, and lets the guest run. */
MUST_CHECK int qemu_load(struct vm *vm, struct err *e);
