/*
 * The guest kernel, as `airlock kernel install` leaves it in the state folder.
 * It is the operator's word.
 *
 * kernel/current	a folder, or a link to one, replaced in one step
 *	format		KERNEL_FORMAT_TEXT
 *	version		one line, for people
 *	vmlinux		an ELF image that everyone may read
 *	modules.cpio	"newc" and not compressed; may be an empty file
 *
 * The archive holds the folder "modules", and in it modules that are not
 * compressed and the lists of enum vm_transport, "serial.list" and
 * "vsock.list". A list names the files that a guest with that transport loads,
 * in order, one to a line. Without a list it loads nothing.
 */
#pragma once

#include "base/home.h"

#define KERNEL_FOLDER "kernel"
#define KERNEL_CURRENT KERNEL_FOLDER "/current"
#define KERNEL_FORMAT "format"
#define KERNEL_FORMAT_TEXT "airlock kernel 1\n"
#define KERNEL_VERSION "version"
#define KERNEL_IMAGE "vmlinux"
#define KERNEL_MODULES "modules.cpio"

/* Open for reading, or -1. */
struct kernel {
	int image, modules;
};

/*
 * ERR_NOT_FOUND, with what to do about it, if there is none. *out needs
 * kernel_close() whatever the result.
 */
MUST_CHECK int kernel_open(const struct home *home, struct kernel *out,
			   struct err *e);
void kernel_close(struct kernel *k);
