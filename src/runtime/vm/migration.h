/*
 * Parts the guest's memory from the rest of QEMU's migration stream, so that it
 * can be kept as a file to map. What is left is a stream that QEMU loads over
 * that mapping. The stream is the VMM's, and is not trusted.
 */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#define MIGRATION_RAM "microvm.ram" /* the name of the guest's memory */
#define MIGRATION_PAGE (4 * KIB)
/* No item of a sound stream is longer. */
#define MIGRATION_ITEM_MAX (128 * KIB)

struct migration {
	/* The caller fills these, and zeroes the rest. */
	uint64_t ram_bytes;
	struct buf *rest;
	/* The page is within ram_bytes. One that never comes is zero. */
	int (*on_page)(struct migration *m, uint64_t offset, struct slice page,
		       struct err *e);

	enum {
		MIGRATION_HEADER,
		MIGRATION_SECTIONS,
		MIGRATION_PAGES,
		MIGRATION_DEVICES, /* to the end */
	} at;
	bool has_ram, in_ram; /* the block has been declared; is being sent */
	uint64_t high;	      /* no page at or above this has been given */
};

/* Consumes the whole items at the start of `in`. */
MUST_CHECK int migration_take(struct migration *m, struct buf *in,
			      struct err *e);

/* At the end of the stream: whether it got as far as the devices. */
bool migration_is_whole(const struct migration *m);
