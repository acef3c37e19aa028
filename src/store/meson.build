# Apart, so that airlock-snapshot loads no database's library.
blob_dep = declare_dependency(
  dependencies: base_dep,
  link_with: static_library('blob', 'blob_folder.c', 'blob_remote.c', 'helper.c',
    dependencies: base_dep,
  ),
)

store_sources = files(
  'admin.c',
  'db.c',
  'db_open.c',
  'db_postgres.c',
  'db_remote.c',
  'db_sqlite.c',
  'e2b.c',
  'holdings.c',
  'nodes.c',
  'operations.c',
  'pg.c',
  'pg_schema.c',
  'replays.c',
  'sandboxes.c',
  'schema.c',
  'sessions.c',
  'shared.c',
  'snapshots.c',
  'sqlite.c',
  'tables.c',
  'volumes.c',
)
# A program loads only those of these that it calls.
store_needs = [
  blob_dep,
  dependency('libpq', version: '>=14'),
  dependency('sqlite3', version: '>=3.31'),
]

store_dep = declare_dependency(
  dependencies: store_needs,
  link_with: static_library('store', store_sources, dependencies: store_needs),
)
