/*
 * The journal of an ext4 disk whose machine was killed. It is not replayed:
 * reads are sent to the blocks in it. A guest may have forged it.
 */
#pragma once

#include "base/err.h"

#define EXT4_BLOCK 4096

struct ext4_change {
	uint32_t block; /* of the disk */
	uint32_t copy;	/* its place in the journal, or 0 if it is revoked */
	uint32_t order;
	bool escaped; /* it begins with the journal's magic, stored as zeroes */
};

/* Starts zeroed. */
struct ext4_journal {
	struct ext4_change *changes;
	size_t count;
};

typedef bool ext4_journal_reader(void *arg, uint32_t place,
				 uint8_t out[static EXT4_BLOCK]);

/* Finds the transactions that were committed. */
MUST_CHECK int ext4_journal_scan(struct ext4_journal *j,
				 ext4_journal_reader *read, void *arg,
				 struct err *e);
void ext4_journal_fini(struct ext4_journal *j);

/* Puts the journal's version of a block in *out, if it has one. */
MUST_CHECK bool ext4_journal_patch(const struct ext4_journal *j, uint64_t block,
				   ext4_journal_reader *read, void *arg,
				   uint8_t out[static EXT4_BLOCK]);
