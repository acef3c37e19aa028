store_sources = files(
  'admin.c',
  'db.c',
  'db_sqlite.c',
  'e2b.c',
  'operations.c',
  'replays.c',
  'sandboxes.c',
  'schema.c',
  'sessions.c',
  'snapshots.c',
  'sqlite.c',
  'volumes.c',
)
store_needs = [base_dep, dependency('sqlite3', version: '>=3.31')]

store_dep = declare_dependency(
  dependencies: store_needs,
  link_with: static_library('store', store_sources, dependencies: store_needs),
)
