/* A struct db in PostgreSQL, for either of the parts that airlock keeps there.
 */
#pragma once

#include "store/pg.h"

struct db_part {
	const char *name; /* in airlock_formats */
	const struct schema *schema;
	const char *begin_writing;
};

extern const struct db_part server_part, secrets_part;

/* Connects, and brings the part up to date, when it is first used. */
MUST_CHECK struct db *db_new_postgres(const char *url,
				      const struct db_part *part);
/* The connection of one made so, which it keeps. */
struct pg *db_pg(struct db *db);
