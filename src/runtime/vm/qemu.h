/* The runtime on QEMU's microvm machine. docs/microvms.md describes it. */
#pragma once

#include "runtime/vm/vm.h"

extern const struct runtime_ops qemu_runtime;

/* For vm_try(): QEMU on KVM. */
extern const struct vmm qemu_kvm_vmm;

/* Finds the program on PATH. ERR_NOT_FOUND says how to get it. */
MUST_CHECK int qemu_find(char path[static PATH_MAX], struct err *e);
