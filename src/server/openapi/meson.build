openapi_source = custom_target('openapi',
  input: files('common.json', 'audit.json', 'sandboxes.json', 'sessions.json', 'tasks.json', 'tenant.json'),
  output: 'document.c',
  command: [
    find_program('python3'), files('assemble.py'), meson.project_version(), '@OUTPUT@', '@INPUT@',
  ],
)
