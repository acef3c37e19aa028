/*
 * The runtimes, behind one table. A runtime builds a sandbox and starts the
 * guest in it. The shape is the operator's word; nothing inside is trusted.
 *
 * What the guest may count on:
 * - It is PID 1 and leads a session with no terminal. Its environment is empty,
 *   descriptors 0 to 2 are /dev/null, 3 is its stream, and there are no others
 *   but, over any template other than "host", 4: the upper folder of its root,
 *   an overlay mounted with userxattr.
 * - It is uid 0, with the capabilities to own files, change ids and signal, or,
 *   where only one id is mapped, the shape's user with no more than that user.
 *   There setgroups() fails with EPERM, and other ids with EINVAL.
 * - It may write to /etc/airlock and /etc/ssl/certs. The template's public
 *   roots, if it has any, are in /etc/ssl/certs/ca-certificates.crt.
 * - The accounts are root (0, /root) and user (1000, /home/user).
 * - The limits are in force, and nothing has CAP_SYS_PTRACE. So once it has
 *   called prctl(PR_SET_DUMPABLE, 0), which it must do before it starts
 *   anything, no command can trace it or take its descriptors. But in a microVM
 *   there is no seccomp filter, and root has the kernel to do with as it likes.
 * - The stream is non-blocking. In a microVM it may be a device, not a socket.
 *   If it is a vsock, a capture breaks it, and the host then awaits one new
 *   connection at the same address.
 * - It is killed when the keeper dies, provided that it never changes its ids.
 */
#pragma once

#include <sys/types.h>

#include "base/loop.h"
#include "image/template.h"

#define RUNTIME_MOUNTS_MAX 64
#define RUNTIME_USER_UID 1000
#define RUNTIME_WORKSPACE "/workspace"

/* In the sandbox's network, in host byte order. Keep the DNS pool off them. */
#define RUNTIME_GUEST_ADDR 0xa9fe0015u	 /* 169.254.0.21 */
#define RUNTIME_GATEWAY_ADDR 0xa9fe0016u /* 169.254.0.22 */
#define RUNTIME_GATEWAY_TCP_PORT 1
#define RUNTIME_TAP_INDEX 100 /* above any device that a new network has */

struct runtime_mount {
	const char *source; /* a file or folder on the host */
	const char *target; /* absolute */
	bool writable;
	bool is_volume; /* see runtime/volume.h */
};

/* A copy-on-write view at RUNTIME_WORKSPACE: see runtime/view.h. */
struct runtime_view {
	const char *source; /* a folder on the host */
	const char *folder; /* has its mask, and takes what is written */
	bool writable;
};

/* Zero asks for no limit. The time limit is the keeper's. */
struct runtime_limits {
	uint64_t memory_bytes;
	uint64_t disk_bytes;
	uint32_t pids;
	uint32_t millicpus;
	uint64_t disk_bytes_per_s;
};

/* What a microVM has, if it is given no limit. */
#define VM_CPUS_DEFAULT 2
#define VM_MEMORY_DEFAULT (1024 * MIB)
#define VM_DISK_DEFAULT ((uint64_t)10 << 30)

/* What the microVM runtimes need besides. */
struct runtime_machine {
	const struct home *home; /* has the guest kernel and the tenants' ids */
	const char *firecracker; /* the program; NULL to look on PATH */
	bool emulate;		 /* QEMU may do without KVM */
	uint64_t boot_timeout_ms; /* 0 for the default */
	bool cold_boot; /* neither use nor make a template's booted snapshot */
};

/* Borrowed only for the call that takes it. */
struct runtime_shape {
	const char *id;	    /* letters, digits and hyphens */
	const char *tenant; /* picks the host ids under root; may be NULL */
	/* NULL is "host"; outlives the sandbox */
	const struct template *template;
	const char *user;  /* "root", "user" or their uids; NULL is "user" */
	int folder;	   /* the sandbox's own, for runtime_sweep() */
	int guest_program; /* airlock-guest, open for reading or O_PATH */
	const struct runtime_mount *mounts;
	size_t mount_count;
	const struct runtime_view *view; /* or NULL; not for a microVM */
	/* Never visible or movable inside: the state folder, the master key. */
	const char *const *hidden;
	size_t hidden_count;
	struct runtime_limits limits;
	const char *cgroup; /* a delegated cgroup v2 folder; NULL for our own */
	struct runtime_machine machine;
	/*
	 * A folder that runtime_capture() once filled, or -1. A microVM resumes
	 * from its memory, or with none boots on its disk. Files may be moved
	 * out of it: remove it after runtime_prepare(), whatever the result.
	 */
	int restore;
	/*
	 * What it writes is kept in that folder, on the file system of its own,
	 * and found there by the next sandbox of this template and kind.
	 */
	bool is_kept;
	int kept;
	bool may_freeze;   /* runtime_freeze() may be called */
	struct loop *loop; /* the caller's, which outlives the sandbox */
};

/*
 * A running sandbox. The sockets are non-blocking. The caller may TAKE_FD()
 * any of the three; what it leaves is closed by runtime_destroy().
 */
struct runtime {
	const struct runtime_ops *ops;
	int stream;	  /* to the guest */
	int tcp_listener; /* transparent: getsockname() is the destination */
	int dns_socket;	  /* transparent UDP, with IP_PKTINFO on */
	int pidfd;	  /* readable once everything inside has ended */
	uid_t uid;	  /* the shape's user, inside */
	bool one_id;	  /* no other user exists */
	/* The guest is an old one, running, and still as it was quiesced. */
	bool resumed;
	/* A capture has broken the stream: see runtime_reconnect(). */
	bool stream_broken;
	uint64_t memory_bytes; /* a limit of the runtime's choosing, or 0 */
	/* Those that hold the guest's own processes, or NULL. */
	const struct cgroups *cgroups;
	/* A guest that is silent for this long has hung; 0 if it cannot. */
	uint64_t patience_ms;
	/* Lines for the operator, on what is not enforced as asked; or "". */
	char caveats[1024];
};

/* Adds a line, given without its newline. What does not fit is cut. */
void runtime_add_caveat(struct runtime *rt, const char *fmt, ...) PRINTF(2, 3);

/* How the guest ended. */
struct runtime_end {
	int status; /* as from waitpid() */
	bool out_of_memory;
};

struct runtime_ops {
	const char *name;
	bool saves_memory; /* it has capture() and reconnect() */
	int (*prepare)(const struct runtime_shape *shape, struct runtime **out,
		       struct err *e);
	bool (*out_of_memory)(struct runtime *rt);
	bool (*explain)(struct runtime *rt, struct err *e); /* optional */
	int (*freeze)(struct runtime *rt, bool frozen, struct err *e);
	int (*capture)(struct runtime *rt, int folder, bool with_memory,
		       struct err *e);
	int (*reconnect)(struct runtime *rt, struct err *e);
	struct runtime_end (*stop)(struct runtime *rt);
	void (*destroy)(struct runtime *rt);
	int (*sweep)(int folder, struct err *e);
};

/*
 * The runtime of that name, or for "auto" or NULL the strongest that can run
 * the shape. One that cannot is an error, never a substitution.
 */
MUST_CHECK int runtime_select(const char *name,
			      const struct runtime_shape *shape,
			      const struct runtime_ops **out, struct err *e);

/*
 * Blocks until the guest has been executed: for a few milliseconds, or for as
 * long as a machine takes to boot. The caller must have one thread and must not
 * reap children that it did not start. After a failure nothing is left behind.
 *
 * A signal that would end the caller fails a boot instead. It stays blocked and
 * pending, for the caller to unblock once it has tidied up.
 */
MUST_CHECK static inline int runtime_prepare(const struct runtime_ops *ops,
					     const struct runtime_shape *shape,
					     struct runtime **out,
					     struct err *e)
{
	int result = ops->prepare(shape, out, e);

	if (shape->loop != NULL)
		loop_refresh(shape->loop);
	return result;
}

/* Whether the memory limit has had any process killed so far. */
static inline bool runtime_out_of_memory(struct runtime *rt)
{
	return rt->ops->out_of_memory(rt);
}

/*
 * Once the guest has failed: adds to *e what is known of why, and says whether
 * it was the memory limit that ended it.
 */
static inline bool runtime_explain(struct runtime *rt, struct err *e)
{
	return rt->ops->explain != NULL ? rt->ops->explain(rt, e)
					: runtime_out_of_memory(rt);
}

/*
 * The next three block, each with a deadline: call loop_refresh() afterwards.
 *
 * Stops everything inside, the guest too, or lets it run again. Asking for what
 * is already so succeeds. ERR_NOT_FOUND if this sandbox has no such means. One
 * that cannot be made to run again is of no more use.
 */
MUST_CHECK static inline int runtime_freeze(struct runtime *rt, bool frozen,
					    struct err *e)
{
	if (rt->ops->freeze == NULL)
		return err_set(e, ERR_NOT_FOUND,
			       "the %s runtime has no freezer", rt->ops->name);
	return rt->ops->freeze(rt, frozen, e);
}

/* The files of a microVM's capture. The last two are there only with memory. */
#define CAPTURE_STAMP "stamp"
#define CAPTURE_DISK "disk"
#define CAPTURE_MEMORY "memory"
#define CAPTURE_MACHINE "machine"

/*
 * Where the runtime saves memory: writes a machine that has been quiesced and
 * then frozen to new files in the folder, which is on the file system of the
 * sandbox's own. It stays frozen, and must run before it is captured again. A
 * failure harms nothing, and may leave files. Either way, see to stream_broken.
 */
MUST_CHECK static inline int runtime_capture(struct runtime *rt, int folder,
					     bool with_memory, struct err *e)
{
	return rt->ops->capture(rt, folder, with_memory, e);
}

/*
 * With stream_broken: close the old stream, let the machine run, and call this.
 * It awaits the guest's new stream, as rt->stream, and clears stream_broken.
 */
MUST_CHECK static inline int runtime_reconnect(struct runtime *rt,
					       struct err *e)
{
	return rt->ops->reconnect(rt, e);
}

/* Kills whatever still runs, waits until it has gone, and says how it ended. */
static inline struct runtime_end runtime_stop(struct runtime *rt)
{
	return rt->ops->stop(rt);
}

/* Stops the sandbox and frees all that it held. NULL is harmless. */
static inline void runtime_destroy(struct runtime *rt)
{
	if (rt != NULL)
		rt->ops->destroy(rt);
}

/*
 * Removes what a sandbox whose keeper died has left outside its folder. After
 * a failure, keep the folder and try again at the next start.
 */
MUST_CHECK int runtime_sweep(int folder, struct err *e);
