/*
 * The file that holds the master key: 32 bytes, as hexadecimal or base64.
 * During a rotation it has more, one a line, and the newest comes last.
 */
#pragma once

#include "base/err.h"
#include "crypto/secret.h"

/*
 * The newest key. ERR_NOT_FOUND if there is no such file. One that others can
 * read is refused.
 */
MUST_CHECK int master_key_read(const char *path, struct secret **out,
			       struct err *e);
/* The same, but an older key if that is the one that opens `sealed`. */
MUST_CHECK int master_key_find(const char *path, struct slice context,
			       struct slice sealed, struct secret **out,
			       struct err *e);

/* Makes a new key, which is on disk whole or not at all. Never replaces one. */
MUST_CHECK int master_key_create(const char *path, struct err *e);

/*
 * A key file that is being changed, and is locked meanwhile. It is changed in
 * place: running sandboxes hide it behind a mount, which a new file would not
 * have. Wherever a write is cut off, the keys that matter stay whole.
 */
struct master_file {
	const char *path; /* borrowed */
	int fd;
	bool writable;
	size_t nkeys;
	struct secret *newest;
};

/* Either way, *out is then for master_file_close(). */
MUST_CHECK int master_file_open(const char *path, struct master_file *out,
				struct err *e);
void master_file_close(struct master_file *f);

/* Adds a random key as the newest, which is on disk when this returns. */
MUST_CHECK int master_file_add(struct master_file *f, struct err *e);
/* Leaves only the newest. */
MUST_CHECK int master_file_drop_old(struct master_file *f, struct err *e);
