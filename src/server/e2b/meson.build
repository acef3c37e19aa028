server_sources += files(
  'access.c',
  'pending.c',
  'sandbox_routes.c',
)
