/*
 * The end of what a machine and its VMM have printed. All of it is the guest's
 * to forge.
 */
#pragma once

#include "base/buf.h"
#include "base/loop.h"

#define VM_CONSOLE_KEPT (16 * KIB)

struct vm_console {
	int fd; /* or -1 */
	struct watch watch;
	struct buf text;
	bool out_of_memory; /* the kernel has said that it killed for memory */
};

/* Takes fd, which is non-blocking, and reads it whenever the loop runs. */
void vm_console_init(struct vm_console *c, struct loop *loop, int fd);
void vm_console_fini(struct vm_console *c);

/* Reads what is waiting, up to a bound. Closes fd at its end. */
void vm_console_read(struct vm_console *c);

/*
 * Adds the last lines that say most, each after a newline and safe for a
 * terminal: as many as fit.
 */
void vm_console_tail(const struct vm_console *c, struct buf *out);
