cli_dep = declare_dependency(
  dependencies: base_dep,
  link_with: static_library('cli', 'help.c', 'options.c', dependencies: base_dep),
)

cli_sources = files(
  'audit.c',
  'main.c',
  'policy.c',
  'policy_options.c',
  'policy_set.c',
  'run.c',
)

cli_deps = [
  audit_dep,
  cli_dep,
  policy_dep,
  sandbox_dep,
]

programs += {'airlock': {'sources': cli_sources, 'dependencies': cli_deps}}
