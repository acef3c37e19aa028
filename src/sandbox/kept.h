/*
 * What a sandbox with a name keeps between its runs: kept/NAME in the state
 * folder, which is locked while it runs, and holds
 *
 *   record     the runtime and the template that its files belong to
 *   sandbox    a link that only holds the id of its last run
 *   join.sock  where terminals join it: see wire/join.h
 *
 * and what its runtime puts there, which is the sandbox's work and is never
 * read on the host. Names come from the operator. These calls block.
 */
#pragma once

#include "image/template.h"
#include "sandbox/folder.h"

#define KEPT_SHELF "kept"
#define KEPT_LAST "sandbox"
#define KEPT_SOCKET "join.sock"
#define KEPT_NAME_MAX 64
#define KEPT_RECORD_MAX KIB

struct kept_record {
	char runtime[32];
	/* As it was asked for, and what that was then: empty for "host". */
	char template[TEMPLATE_NAME_MAX + TEMPLATE_TAG_MAX + 2];
	char digest[TEMPLATE_DIGEST_SIZE];
};

struct kept {
	const struct home *home;
	const char *name;
	int fd;	     /* of its folder, or -1 */
	bool is_new; /* kept_open() has made the folder */
};

/* Fails unless it can be a name: a file's, and no other word for a sandbox. */
MUST_CHECK int kept_check_name(const char *name, struct err *e);

/* Of k->name. ERR_NOT_FOUND if there is none, and none is to be made. */
MUST_CHECK int kept_open(struct kept *k, bool make, struct err *e);
void kept_close(struct kept *k);
/*
 * Until every copy of k->fd is closed. False if it is another's, or has been
 * removed: open it again before the next try.
 */
MUST_CHECK bool kept_lock(const struct kept *k);

/* ERR_NOT_FOUND until it has run. */
MUST_CHECK int kept_read(const struct kept *k, struct kept_record *out,
			 struct err *e);
MUST_CHECK int kept_parse(struct slice bytes, struct kept_record *out,
			  struct err *e);

/* The rest need the lock. This also keeps the template from collection. */
MUST_CHECK int kept_write(const struct kept *k, const struct kept_record *r,
			  struct err *e);
/* From now on folder_find() takes the name for that sandbox. */
MUST_CHECK int kept_note_run(const struct kept *k, const char *id,
			     struct err *e);
/* Waits for a run whose keeper was killed to let go of the files. */
void kept_settle(const struct kept *k);
MUST_CHECK int kept_remove(const struct kept *k, struct err *e);
