/*
 * For a contract test whose argument is the URL of a PostgreSQL that it may
 * empty. test_stores.py gives it one.
 */
#pragma once

#include "store/pg.h"
#include "unit/unit.h"

static inline void empty_postgres(const char *url)
{
	AUTO(pg_freep) struct pg *pg = pg_new(url);
	struct err why;

	if (pg_script(pg, "DROP SCHEMA public CASCADE; CREATE SCHEMA public",
		      &why) < 0)
		fail_msg("%s", why.text);
}
