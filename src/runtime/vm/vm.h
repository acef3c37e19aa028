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
#include "runtime/vm/stamp.h"

/* In the VMM's root. A trial has neither VM_ROOT nor VM_DISK. */
#define VM_KERNEL "/vmlinux"
#define VM_INITRAMFS "/initramfs"
#define VM_ROOT "/root.ext4" /* read-only: the first drive */
#define VM_DISK "/disk.ext4" /* the second */
/* In place of the first two, for a machine that resumes. Read-only. */
#define VM_MEMORY "/memory"
#define VM_MACHINE "/machine"
/* For a VMM that asks for it: a file to which it may write the memory. */
#define VM_IMAGE "/image"
/* What it makes, in its root, to save the rest of the machine. */
#define VM_STATE "state"

#define VM_MACHINE_MAX (16 * MIB)

/* In the VMM's network. */
#define VM_TAP NETWORK_TAP
#define VM_GUEST_MAC "06:00:a9:fe:00:15"

/* The VMM's descriptors, if it asks. Its output and errors are the console. */
#define VM_TAP_FD 3
#define VM_STREAM_FD 4
#define VM_CONTROL_FD 5

/* The kernel's command line, to which a VMM may add. */
#define VM_KERNEL_OPTIONS                                                      \
	"console=ttyS0 quiet panic=-1 oops=panic cryptomgr.notests"

struct vm;

struct vmm {
	const char *name; /* for messages */
	/* With VM_SERIAL, the VMM is given the three descriptors above. */
	enum vm_transport transport;
	bool emulated; /* it is slow, and is not shown /dev/kvm */
	bool has_image;
	/* Beyond the guest's RAM and its page tables. */
	uint64_t overhead_bytes;
	int (*find)(const struct runtime_machine *machine,
		    char program[static PATH_MAX], struct err *e);
	/*
	 * Calls vm_launch() and has the machine boot or, given vm->memory,
	 * resume. With VM_VSOCK, it also accepts the guest's connection,
	 * non-blocking, as vm->base.stream.
	 */
	int (*start)(struct vm *vm, const struct runtime_shape *shape,
		     struct err *e);
	int (*freeze)(struct vm *vm, bool frozen, struct err *e);
	/* Fills an empty file and buffer, and knows its version by then. */
	int (*save)(struct vm *vm, int memory, struct buf *machine,
		    struct err *e);
	/* For one whose save() sets stream_broken: accepts again. */
	int (*reconnect)(struct vm *vm, struct err *e);
};

struct vm {
	struct runtime base;
	const struct vmm *vmm;

	/* For start() to read. */
	bool trial;
	struct stamp stamp; /* this machine's, with its sizes */
	struct stamp saved; /* that of the capture that it comes from */
	struct ids ids;	    /* the VMM runs as host_uid and host_gid */
	char *folder_path;  /* the sandbox's */
	/*
	 * After vm_launch(): the VMM's root, a small tmpfs in which it may make
	 * sockets. Follow no link there.
	 */
	int site;

	/* Until the machine has booted. */
	const struct runtime_shape *shape;
	struct kernel kernel;
	int initramfs, root, machine;
	int signals; /* readable once the keeper has been told to end */

	int disk;
	int memory; /* what it resumed from, or -1 */
	int image;  /* VM_IMAGE, or -1 */

	/* The VMM's driver keeps these. */
	int control;	  /* our end of VM_CONTROL_FD, or -1 */
	struct buf heard; /* on it, of which heard_len has been dealt with */
	size_t heard_len;
	unsigned answers_owed;
	bool paused, image_in_doubt;

	struct cgroups cgroups;
	struct vm_console console;
	uint64_t boot_timeout_ms, allowed_ms, deadline_ms;
	pid_t pid; /* of the VMM's parent; 0 once it is reaped */
	int status;
};

static inline struct vm *vm_of(struct runtime *rt)
{
	return CONTAINER_OF(rt, struct vm, base);
}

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
	bool opens_memory_to_write; /* though it only maps it privately */
};

/*
 * Starts the VMM in the sandbox's cgroups, with VM_TAP ready for it to open.
 * It dies with the caller, whatever it does to its ids.
 */
MUST_CHECK int vm_launch(struct vm *vm, const struct vm_command *command,
			 struct err *e);

/* Appends VM_STATE. */
MUST_CHECK int vm_read_state(const struct vm *vm, struct buf *out,
			     struct err *e);

/* Returns the VMM's folder in /proc. */
MUST_CHECK int vm_open_process(const struct vm *vm, struct err *e);

/* What the VMM's cgroup may hold. */
uint64_t vm_memory_limit(const struct vm *vm);

/* Sets the deadline: the boot timeout from now, and this much more. */
void vm_allow(struct vm *vm, uint64_t more_ms);

/*
 * Waits for fd to be readable, or with -1 for a millisecond, and keeps the
 * console flowing. Fails once the VMM has gone, the deadline has passed or the
 * boot has been interrupted. vm_prepare() adds the console's last lines to any
 * failure. The second waits for room to write.
 */
MUST_CHECK int vm_wait(struct vm *vm, int fd, struct err *e);
MUST_CHECK int vm_wait_room(struct vm *vm, int fd, struct err *e);

/* If the VMM has ended, or does so in a moment, replaces *e with how. */
void vm_say_if_ended(struct vm *vm, struct err *e);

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
MUST_CHECK int vm_freeze(struct runtime *rt, bool frozen, struct err *e);
MUST_CHECK int vm_capture(struct runtime *rt, int folder, bool with_memory,
			  struct err *e);
MUST_CHECK int vm_reconnect(struct runtime *rt, struct err *e);
struct runtime_end vm_stop(struct runtime *rt);
void vm_destroy(struct runtime *rt);

/* The disk goes with the sandbox's folder. */
#define VM_RUNTIME_OPS                                                         \
	.saves_memory = true, .freeze = vm_freeze, .capture = vm_capture,      \
	.reconnect = vm_reconnect, .out_of_memory = vm_out_of_memory,          \
	.explain = vm_explain, .stop = vm_stop, .destroy = vm_destroy,         \
	.sweep = cgroups_sweep
