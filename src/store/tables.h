/*
 * The tables of server.db in format 1, each beside the code that uses it. A
 * later format adds a step in tables.c, and edits none of these.
 * store/pg_schema.c translates their types for PostgreSQL.
 */
#pragma once

#include "store/schema.h"

extern const struct schema server_schema;
/* Those of store.db, in sqlite.c. */
extern const struct schema secrets_schema;

extern const char sandbox_tables_1[], replay_tables_1[];
extern const char operation_tables_1[], snapshot_tables_1[];
extern const char admin_tables_1[];
extern const char session_tables_1[];
