/*
 * A tenant's snapshots at rest. A capture is a folder of at most 32 regular
 * files; saving seals it under an id, and loading gives the same files back,
 * with holes for their zeroes. Each call runs airlock-snapshot, which alone
 * sees the key, and which dies with the thread that started it. Any calls may
 * run at once, in any processes. docs/snapshot-format.md has the format.
 *
 * An id is 1 to SNAPSHOT_ID_LEN letters, digits, '_' and '-'. What an error's
 * code means:
 *   ERR_NOT_FOUND  there is no such snapshot, or it was never finished
 *   ERR_INVALID    it is damaged, lacks a chunk or is of a newer format
 *   ERR_LIMIT      the disk is full (sys is ENOSPC, EDQUOT or EFBIG)
 *   ERR_TIMEOUT    the call took longer than SNAPSHOT_CALL_MS
 */
#pragma once

#include "sandbox/vault.h"

#define SNAPSHOT_ID_LEN 64
#define SNAPSHOT_CALL_MS 3600000

struct snapshot_info {
	uint64_t size_bytes;   /* of its files, less holes and zero pages */
	uint64_t stored_bytes; /* what saving it added to the store */
	bool was_whole;	       /* a save found it so, and stored nothing */
};

/*
 * On a loop. Starting cannot fail and never calls back; the handler runs once,
 * unless the call is freed first. Every call must be freed, which its handler
 * may do. Arguments are copied, and descriptors borrowed only while starting.
 */

struct snapshot_call;

/* e is NULL on success, and info otherwise. */
typedef void snapshot_done(void *owner, const struct snapshot_info *info,
			   const struct err *e);

/*
 * Stores only what `parent` lacks, where files called "memory" and "disk" are
 * compared page by page and others at any offset. The result does not depend on
 * the parent, which may be NULL, gone or damaged. An id that is whole already
 * succeeds at once. The capture must not change meanwhile, and is left as it
 * is.
 */
MUST_CHECK struct snapshot_call *
snapshot_save(struct loop *loop, const struct vault_access *access,
	      const char *id, const char *parent, int capture,
	      snapshot_done *on_done, void *owner);

/*
 * Writes the files, with mode 0600, into an empty folder: all but the one named
 * by `without`, which may be NULL. An error leaves it empty; a kill may not.
 */
MUST_CHECK struct snapshot_call *
snapshot_load(struct loop *loop, const struct vault_access *access,
	      const char *id, const char *without, int folder,
	      snapshot_done *on_done, void *owner);

/* Ends the program; a save is then whole or absent. NULL is harmless. */
void snapshot_call_free(struct snapshot_call *c);

/* These block, need no loop, and may be called from any thread. */

MUST_CHECK int snapshot_load_wait(const struct vault_access *access,
				  const char *id, const char *without,
				  int folder, struct err *e);

/* Succeeds if its save finished. Reads no chunk. */
MUST_CHECK int snapshot_stat(const struct vault_access *access, const char *id,
			     struct snapshot_info *out, struct err *e);

/* What does not exist is no failure. Its chunks stay until a collection. */
MUST_CHECK int snapshot_remove(const struct vault_access *access,
			       const char *id, struct err *e);

/* Calls visit for each whole snapshot, in no order. */
MUST_CHECK int snapshot_list(const struct vault_access *access,
			     void (*visit)(void *arg, const char *id,
					   uint64_t saved_at_ms),
			     void *arg, struct err *e);

struct snapshot_collected {
	uint64_t freed_bytes;
	uint64_t busy; /* chunks left to a save or load: collect again later */
};

/*
 * Deletes the chunks that no snapshot uses and what killed saves left, and
 * waits for no save or load. A chunk that is used in part is rewritten without
 * the rest if that is most of it; or in any case if `thorough`, which is for
 * after a deletion that must leave nothing readable. `out` may be NULL.
 * With a damaged manifest it deletes what that cannot have used, and fails.
 */
MUST_CHECK int snapshot_collect(const struct vault_access *access,
				bool thorough, struct snapshot_collected *out,
				struct err *e);
