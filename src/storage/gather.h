/*
 * What of a state folder goes into a backup. Much of it is a sandbox's work,
 * which may be changing: no link is followed, and no path is opened whole.
 */
#pragma once

#include "base/home.h"
#include "storage/bale.h"
#include "wire/vault.h"

#define GATHER_OWN_KEY VAULT_FOLDER "/master.key"

/* In the state folder: what a backup has in place of the files in use. */
#define GATHER_STAGE "backup.part"

/* Makes that: copies of the databases, and links to the snapshots that go with
 * them. */
MUST_CHECK int gather_stage(const struct home *home, struct err *e);

struct gathering {
	const struct home *home;
	bool with_key; /* else what is named like airlock's own stays out */
	struct stat *spared; /* files to leave out, wherever they are */
	size_t nspared;
	uint64_t missed; /* how many could not be taken; each is logged */
};

MUST_CHECK int gather(struct gathering *g, struct bale *b, struct err *e);
