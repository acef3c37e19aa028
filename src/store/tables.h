/*
 * The tables of server.db in format 1, each beside the code that uses it. A
 * later format adds a step in db_sqlite.c, and edits none of these.
 */
#pragma once

extern const char sandbox_tables_1[], replay_tables_1[];
extern const char operation_tables_1[], snapshot_tables_1[];
extern const char admin_tables_1[];
extern const char session_tables_1[];
