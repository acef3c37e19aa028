/*
 * What the host and airlock-init agree on. The two come from one build, so
 * nothing here has a version.
 */
#pragma once

#include <stdint.h>

/* In the initramfs. */
#define BOOT_INIT "init"
#define BOOT_GUEST "airlock-guest"
#define BOOT_SETTINGS "settings"
#define BOOT_MODULES "modules"

/* The template, and what is written over it. The VMM adds them in order. */
#define BOOT_ROOT_DEVICE "/dev/vda"
#define BOOT_DISK_DEVICE "/dev/vdb"

enum vm_transport {
	VM_SERIAL, /* the only port of a virtio-serial device */
	VM_VSOCK,  /* the guest connects to the host's BOOT_VSOCK_PORT */
};

#define BOOT_VSOCK_PORT 1024
#define BOOT_SEED_BYTES 32

/* On the stream, before anything of the guest's: the sandbox is set up. */
#define BOOT_READY "airlock-init: ready\n"
/* On the console, before the reason why it is not. The machine then stops. */
#define BOOT_FAILED "airlock-init: "
/* One such reason, before the signal's number. */
#define BOOT_SIGNALLED "the guest was ended by signal "

/* The content of BOOT_SETTINGS. */
struct boot_settings {
	uint8_t seed[BOOT_SEED_BYTES]; /* for the kernel's random numbers */
	uint64_t memory_bytes; /* for the guest and all that it starts */
	uint32_t pids;	       /* or 0 */
	uint16_t transport;
	uint8_t trial; /* there are no disks: say BOOT_READY and no more */
	/* After BOOT_READY, await a struct boot_start, and then say it again.
	 */
	uint8_t to_be_saved;
};

/* What sets a machine apart from the others of its booted snapshot. */
struct boot_start {
	uint8_t seed[BOOT_SEED_BYTES];
	int64_t seconds, nanoseconds; /* the time of day */
};
