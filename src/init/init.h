/*
 * airlock-init: the first process of a microVM. It turns the machine into what
 * runtime/runtime.h promises the guest. It reads only what the host gave it,
 * and looks into nothing of the template's.
 */
#pragma once

#include "base/err.h"
#include "runtime/vm/boot.h"

/* Where the initramfs has the kernel's own file systems. */
#define INIT_CGROUPS "/cgroups"

/* Makes the folder, if need be, and mounts on it. */
MUST_CHECK int mount_at(const char *path, const char *source, const char *type,
			unsigned long flags, const char *options,
			struct err *e);

/* Writes a file of /proc or of a cgroup. */
MUST_CHECK int set_knob(const char *path, const char *value, struct err *e);

/* Loads those that the transport's list names. */
MUST_CHECK int modules_load(enum vm_transport transport, struct err *e);

/* Returns the stream to the host, blocking. */
MUST_CHECK int transport_open(enum vm_transport transport, struct err *e);

/*
 * Says BOOT_READY and reads the host's answer, in whichever machine we are by
 * then. A snapshot breaks a vsock, so *stream may become another.
 */
MUST_CHECK int transport_await_start(enum vm_transport transport, int *stream,
				     struct boot_start *out, struct err *e);

/* Returns the cgroup in which the guest is held to its limits. */
MUST_CHECK int limits_make(const struct boot_settings *settings, struct err *e);

/* Brings up loopback and eth0. The cgroup's stray UDP then fails at once. */
MUST_CHECK int network_start(int cgroup, struct err *e);

/*
 * In the guest's namespaces: makes the overlay the root. Returns its upper
 * folder, as a detached mount.
 */
MUST_CHECK int root_enter(struct err *e);

/*
 * In that root, before a booted snapshot: does once, as far as it can, the disk
 * work with which every machine would begin.
 */
void root_warm(void);
