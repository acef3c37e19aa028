/* Reading an archive through the unpacker, which is believed in nothing. */
#pragma once

#include <stdio.h>

#include "base/spawn.h"
#include "builder/allowance.h"

/* Starts zeroed, and needs unpack_fini(). */
struct unpack {
	struct child unpacker;
	FILE *from;
	struct allowance *allowance;
	uint64_t left;	     /* of the current file */
	uint64_t piece_left; /* of that, before the next header */
	uint8_t encoded[ENTRY_ENCODED_MAX];
	uint8_t data[64 * KIB];
};

/* Reads fd from where it stands. */
MUST_CHECK int unpack_start(struct unpack *u, int fd,
			    struct allowance *allowance, struct err *e);

/*
 * Returns 1 and an entry that has passed entry_check(), good until the next
 * call; or 0 at the end.
 */
MUST_CHECK int unpack_next(struct unpack *u, struct tar_entry *out,
			   struct err *e);
/* Returns 1 and more of the current file, or 0 at its end. */
MUST_CHECK int unpack_read(struct unpack *u, struct slice *out, struct err *e);

void unpack_fini(struct unpack *u);
