/*
 * What the earlier write-backs of one sandbox have done, so that a later one
 * can tell their work from the user's. It is a file that only grows, and whose
 * last line may be torn.
 */
#pragma once

#include <sys/stat.h>

#include "base/arena.h"
#include "base/buf.h"
#include "base/err.h"

enum ledger_flag {
	LEDGER_FILE = 1,   /* or a link */
	LEDGER_FOLDER = 2, /* with neither, the path is forgotten */
	LEDGER_OURS = 4,   /* the host has the sandbox's version */
	LEDGER_MOVED = 8,  /* a folder that was renamed on the host */
	/* The path is "/INODE": a file that we took one of several names from.
	 */
	LEDGER_TWIN = 16,
};

struct ledger_line {
	const char *path;
	uint8_t flags;
	uint64_t digest; /* of the sandbox's version; a folder's mode */
	uint64_t inode, ctime_ns; /* of the host's */
	bool seen;		  /* in this write-back */
	bool spared; /* in this one too: what it holds was not gone through */
	struct ledger_line *older;
};

/* Starts zeroed but for fd, which is borrowed and open to append. */
struct ledger {
	int fd;
	void *tree;
	struct ledger_line *newest; /* a folder is older than what it holds */
	struct arena arena;
};

MUST_CHECK int ledger_load(struct ledger *l, struct err *e);
void ledger_fini(struct ledger *l);

/* Never NULL: a new line has no flags. */
struct ledger_line *ledger_find(struct ledger *l, const char *path);
/* `st` is the host's, or NULL. */
MUST_CHECK int ledger_note(struct ledger *l, struct ledger_line *line,
			   unsigned flags, uint64_t digest,
			   const struct stat *st, struct err *e);

/* The line for LEDGER_TWIN. */
struct ledger_line *ledger_find_twin(struct ledger *l, const struct stat *st);

uint64_t ledger_ctime(const struct stat *st);
/* Whether the host's file is still as a write-back left it. */
bool ledger_vouches(const struct ledger_line *line, const struct stat *st);
