learn_sources = files(
  'approve.c',
  'compose.c',
  'diff.c',
  'paths.c',
  'sources.c',
  'usage.c',
)
learn_needs = [audit_dep, command_dep]

learn_dep = declare_dependency(
  dependencies: learn_needs,
  link_with: static_library('learn', learn_sources, dependencies: learn_needs),
)

programs += {
  'airlock-learn': {'sources': files('main.c'), 'dependencies': learn_dep},
}
