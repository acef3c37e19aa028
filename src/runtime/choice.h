/* The runtimes compared, for those who must know before a sandbox starts. */
#pragma once

#include "runtime/runtime.h"

/*
 * How strong a boundary the named runtime is: namespace is 1, and qemu and
 * firecracker are 2. Any other name, "auto" too, is 0. From any thread.
 */
unsigned runtime_rank(const char *name);

/* Whether the named runtime can run here. May boot a guest, as the next may. */
bool runtime_works(const char *name, const struct runtime_machine *machine);

/*
 * What "auto" picks on this machine for a template other than "host", with no
 * mounts. If that is no microVM, *why says what stands in the way; otherwise
 * its text is empty. A wrong setting, a damaged kernel or a failed system call
 * is no reason to settle for less: then it returns NULL, and *why is the error.
 * May boot a guest (runtime/kvm.h), so the caller must have one thread.
 */
const struct runtime_ops *
runtime_strongest(const struct runtime_machine *machine, struct err *why);
