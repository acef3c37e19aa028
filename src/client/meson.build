client_sources = files(
  'api.c',
  'attach.c',
  'copy.c',
  'copy_in.c',
  'copy_out.c',
  'dial.c',
  'exec.c',
  'lasting.c',
  'logs.c',
  'sandboxes.c',
  'snapshots.c',
  'table.c',
  'values.c',
)
client_needs = [
  audit_dep,
  command_dep,
  http_dep,
  dependency('jansson', version: '>=2.14'),
]

client_dep = declare_dependency(
  dependencies: client_needs,
  link_with: static_library('client', client_sources, dependencies: client_needs),
)

programs += {
  'airlock-client': {'sources': files('main.c'), 'dependencies': client_dep},
}
