server_sources += files(
  'access.c',
  'env_command.c',
  'local_tls.c',
  'pending.c',
  'sandbox_routes.c',
  'view.c',
)
