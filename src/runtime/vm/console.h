/*
 * The end of what a machine and its VMM have printed. All of it is the guest's
 * to forge.
 */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "base/loop.h"

#define VM_CONSOLE_KEPT (16 * KIB)

struct vm_console {
	int fd; /* or -1 */
	struct watch watch;
	struct timer rest;
	struct buf text;
	size_t line_len;    /* of the last line, which has not ended */
	char cause[256];    /* the last line to tell of a failure, or "" */
	size_t cause_end;   /* where it ends in text */
	bool out_of_memory; /* the kernel has said that it killed for memory */
};

/*
 * Takes fd, which is non-blocking, and reads it on the loop at a bounded rate.
 */
void vm_console_init(struct vm_console *c, struct loop *loop, int fd);
void vm_console_fini(struct vm_console *c);

/* Takes in more of the text. */
void vm_console_put(struct vm_console *c, struct slice text);

/* Reads what is waiting, up to a bound. Closes fd at its end. */
void vm_console_read(struct vm_console *c);

/*
 * Adds to *e the cause, if there is one, and as many of the last lines as fit,
 * made safe for a terminal.
 */
void vm_console_explain(const struct vm_console *c, struct err *e);
