cli_dep = declare_dependency(
  dependencies: base_dep,
  link_with: static_library('cli', 'help.c', 'options.c', dependencies: base_dep),
)

cli_sources = files(
  'main.c',
  'policy.c',
)

cli_deps = [
  cli_dep,
  policy_dep,
]
