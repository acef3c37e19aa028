/* Brings a SQLite file from whichever format it has to the newest. */
#pragma once

#include <sqlite3.h>

#include "base/err.h"

struct schema_step {
	const char *sql[16];
};

struct schema {
	int application_id; /* in the file's header */
	/*
	 * Step n takes a file from format n to n + 1. Append; never edit one.
	 */
	const struct schema_step *steps;
	int format; /* how many there are */
};

/* All or nothing, and safe against another process doing the same. */
MUST_CHECK int schema_upgrade(sqlite3 *db, const struct schema *schema,
			      struct err *e);

/* SQLite's last error, worth -1. */
#define err_sqlite(e, db) err_set(e, ERR_FAILED, "%s", sqlite3_errmsg(db))
