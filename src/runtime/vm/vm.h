/*
 * What the microVM runtimes share: all but the program that runs the machine,
 * the VMM, which a struct vmm starts. Neither the guest nor, once it has run a
 * guest, the VMM is trusted.
 */
#pragma once

#include "runtime/cgroup.h"
#include "runtime/ids.h"
#include "runtime/network.h"
#include "runtime/vm/boot.h"
#include "runtime/vm/console.h"
#include "runtime/vm/kernel.h"

/* In the VMM's root. A trial has neither VM_ROOT nor VM_DISK. */
#define VM_KERNEL "/vmlinux"
#define VM_INITRAMFS "/initramfs"
#define VM_ROOT "/root.ext4" /* read-only: the first drive */
#define VM_DISK "/disk.ext4" /* the second */

/* In the VMM's network. */
#define VM_TAP NETWORK_TAP
#define VM_GUEST_MAC "06:00:a9:fe:00:15"

/* The VMM's descriptors, if it asks. Its output and errors are the console. */
#define VM_TAP_FD 3
#define VM_STREAM_FD 4

/* The kernel's command line, to which a VMM may add. */
#define VM_KERNEL_OPTIONS                                                      \
	"console=ttyS0 quiet panic=-1 oops=panic cryptomgr.notests"

struct vm;

struct vmm {
	const char *name; /* for messages */
	/* With VM_SERIAL, the VMM is given VM_TAP_FD and VM_STREAM_FD. */
	enum vm_transport transport;
	bool emulated; /* it is slow, and is not shown /dev/kvm */
	uint64_t
		overhead_bytes; /* beyond the guest's RAM and its page tables */
	/*
	 * Calls vm_launch() and has the machine boot. With VM_VSOCK, it also
	 * accepts the guest's connection, non-blocking, as vm->base.stream.
	 */
	int (*start)(struct vm *vm, const struct runtime_shape *shape,
		     struct err *e);
};

struct vm {
	struct runtime base;
	const struct vmm *vmm;

	/* For start() to read. */
	bool trial;
	uint32_t cpus;
	uint64_t ram_mib;
	struct ids ids;	   /* the VMM runs as host_uid and host_gid */
	char *folder_path; /* the sandbox's */
	/*
	 * After vm_launch(): the VMM's root, a small tmpfs in which it may make
	 * sockets. Follow no link there.
	 */
	int site;

	/* Until the machine has booted. */
	const struct runtime_shape *shape;
	struct kernel kernel;
	int initramfs, root, disk;
	int signals; /* readable once the keeper has been told to end */

	uint64_t disk_bytes;
	struct cgroups cgroups;
	struct vm_console console;
	uint64_t boot_timeout_ms, deadline_ms;
	pid_t pid; /* of the VMM's parent; 0 once it is reaped */
	int status;
};

struct vm_command {
	const char *program; /* a path on the host */
	const char *const *argv;
	/*
	 * NULL has the program confined: it gets user, mount, pid and network
	 * namespaces, no privilege, a seccomp filter, and a root with the files
	 * above, itself, the host's /usr, and in /dev what it needs.
	 *
	 * Otherwise it is a jailer, which runs as root in new mount, pid and
	 * network namespaces. There a tmpfs covers folder_path, and this
	 * relative path below it holds the files and becomes vm->site.
	 */
	const char *jail;
	/*
	 * If it is in PREFIX/bin, it also needs these of PREFIX. Up to a NULL.
	 */
	const char *nearby[3];
};

/*
 * Starts the VMM in the sandbox's cgroups, with VM_TAP ready for it to open.
 * It dies with the caller, whatever it does to its ids.
 */
MUST_CHECK int vm_launch(struct vm *vm, const struct vm_command *command,
			 struct err *e);

/*
 * During start(): waits for fd to be readable, or with -1 for a millisecond,
 * and keeps the console flowing. Fails once the VMM has gone or the boot has
 * taken too long or been interrupted. vm_prepare() adds the console's last
 * lines to any failure.
 */
MUST_CHECK int vm_wait(struct vm *vm, int fd, struct err *e);

/* Refuses, by name, what no microVM can do: "host", mounts. Touches nothing. */
MUST_CHECK int vm_check_shape(const char *runtime,
			      const struct runtime_shape *shape, struct err *e);

/* For a runtime's prepare(). The rest of its table is VM_RUNTIME_OPS. */
MUST_CHECK int vm_prepare(const struct runtime_ops *ops, const struct vmm *vmm,
			  const struct runtime_shape *shape,
			  struct runtime **out, struct err *e);

/*
 * Whether the VMM can boot the kernel as far as airlock-init. Of the shape it
 * needs only id, folder, machine and loop.
 */
MUST_CHECK int vm_try(const struct vmm *vmm, const struct runtime_shape *shape,
		      struct err *e);

bool vm_out_of_memory(struct runtime *rt);
bool vm_explain(struct runtime *rt, struct err *e);
struct runtime_end vm_stop(struct runtime *rt);
void vm_destroy(struct runtime *rt);

/* The disk goes with the sandbox's folder. */
#define VM_RUNTIME_OPS                                                         \
	.out_of_memory = vm_out_of_memory, .explain = vm_explain,              \
	.stop = vm_stop, .destroy = vm_destroy, .sweep = cgroups_sweep
