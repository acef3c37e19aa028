/* The runtime on Firecracker. docs/firecracker.md describes it. */
#pragma once

#include "runtime/vm/vm.h"

extern const struct runtime_ops firecracker_runtime;
extern const struct vmm firecracker_vmm;

struct firecracker_programs {
	char vmm[PATH_MAX];
	char jailer[PATH_MAX]; /* "" unless the caller is root */
};

/* As the settings say, or on PATH. ERR_NOT_FOUND says how to get them. */
MUST_CHECK int firecracker_find(const struct runtime_machine *machine,
				struct firecracker_programs *out,
				struct err *e);
