/*
 * What can be done with a depot; sandbox/snapshot.h says what each means.
 *
 * One rule makes them safe together. A save or a load shares a hold on a chunk
 * from before it looks at it until it is done, and a save is done only once its
 * manifest is stored. Collection changes a chunk only while it owns it, and
 * only after it has then read the manifests that are new.
 */
#pragma once

#include "snapshot/depot.h"

MUST_CHECK int depot_save(struct depot *d, const char *id, const char *parent,
			  int capture, struct snapshot_info *out,
			  struct err *e);
/* With a folder of -1 it makes every check, and writes nothing. */
MUST_CHECK int depot_load(struct depot *d, const char *id, const char *without,
			  int folder, struct snapshot_info *out, struct err *e);
MUST_CHECK int depot_stat(struct depot *d, const char *id,
			  struct snapshot_info *out, struct err *e);
MUST_CHECK int depot_remove(struct depot *d, const char *id, struct err *e);
MUST_CHECK int depot_list(struct depot *d, blob_visit *visit, void *arg,
			  struct err *e);
MUST_CHECK int depot_collect(struct depot *d, bool thorough,
			     struct snapshot_collected *out, struct err *e);

/* For the verbs themselves. The second ends one, and explains its failure. */
MUST_CHECK int verb_check_id(const char *id, struct err *e);
MUST_CHECK int verb_end(struct depot *d, int result, const char *verb,
			const char *id, struct err *e);
