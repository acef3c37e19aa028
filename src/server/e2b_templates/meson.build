server_sources += files('routes.c', 'startup.c')
