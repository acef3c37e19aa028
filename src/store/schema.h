/* The tables of a SQLite store, and the steps from each format to the next. */
#pragma once

#include <sqlite3.h>

#include "base/err.h"

/* All or nothing, and safe against another process doing the same. */
MUST_CHECK int schema_upgrade(sqlite3 *db, struct err *e);

/* SQLite's last error, worth -1. */
#define err_sqlite(e, db) err_set(e, ERR_FAILED, "%s", sqlite3_errmsg(db))
