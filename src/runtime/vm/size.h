/* How large a machine is, and how long it may take, for its shape's limits. */
#pragma once

#include "runtime/vm/vm.h"

/* Sets the sizes in vm->stamp, and the timeouts. */
void vm_size(struct vm *vm);
