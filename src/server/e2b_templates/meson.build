server_sources += files('build_routes.c', 'builds.c', 'routes.c', 'startup.c', 'uploads.c')
