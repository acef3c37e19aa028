audit_sources = files(
  'filter.c',
  'line.c',
  'policy_copy.c',
  'reader.c',
  'record.c',
  'secret_use.c',
  'stand_in.c',
  'summary.c',
  'tail.c',
  'tally.c',
  'writer.c',
)

audit_dep = declare_dependency(
  dependencies: wire_dep,
  link_with: static_library('audit', audit_sources, dependencies: wire_dep),
)
