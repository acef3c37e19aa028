server_sources += files(
  'content.c',
  'entry.c',
  'errand.c',
  'mounts.c',
  'routes.c',
  'sweeper.c',
  'token.c',
)
