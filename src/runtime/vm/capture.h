/* Between a machine and a capture of it: a folder of the CAPTURE_* files. */
#pragma once

#include "runtime/vm/vm.h"

/*
 * Makes a machine that has been sized, and not yet started, the capture's. It
 * gets vm->disk and, if there is memory, vm->memory and vm->machine. A capture
 * that is shared is left as it is; any other loses its disk.
 */
MUST_CHECK int capture_adopt(struct vm *vm, int folder, bool shared,
			     struct err *e);
