server_sources = files(run_command(lister, meson.current_source_dir(), 'main.c', check: true).stdout().split())
subdir('tasks')
subdir('openapi')
server_sources += openapi_source
server_needs = [
  action_json_dep,
  net_dep,
  audit_dep,
  command_dep,
  crypto_dep,
  http_dep,
  runtime_dep,
  store_dep,
  dependency('jansson', version: '>=2.14'),
  dependency('threads'),
]

server_lib = static_library('server', server_sources, dependencies: server_needs)
server_dep = declare_dependency(dependencies: server_needs, link_with: server_lib)

programs += {
  'airlock-server': {
    'sources': files('main.c'),
    'dependencies': server_needs,
    'link_whole': server_lib,
  },
}
