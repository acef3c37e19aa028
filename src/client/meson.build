client_sources = files(run_command(lister, meson.current_source_dir(), 'main.c', check: true).stdout().split())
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
