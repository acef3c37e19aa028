/* What a machine boots: the kernel's modules, airlock-init and the guest. */
#pragma once

#include "base/err.h"
#include "runtime/vm/boot.h"

/* In the sandbox's folder, until the machine has booted. */
#define INITRAMFS_FILE "initramfs"

/*
 * Makes INITRAMFS_FILE in the folder, and returns it. `modules` is an archive;
 * `guest` is a program, or -1.
 */
MUST_CHECK int initramfs_make(int folder, int modules, int guest,
			      const struct boot_settings *settings,
			      struct err *e);
