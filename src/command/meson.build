command_sources = files(
  'database_url.c',
  'databases.c',
  'describe.c',
  'dispatch.c',
  'help.c',
  'imports.c',
  'indexes.c',
  'indexes_ask.c',
  'options.c',
  'packages.c',
  'policy_options.c',
  'prompt.c',
  'settings_options.c',
  'suspect.c',
)
command_needs = [policy_dep, sandbox_dep]

command_dep = declare_dependency(
  dependencies: command_needs,
  link_with: static_library('command', command_sources, dependencies: command_needs),
)
