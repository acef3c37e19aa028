audit_sources = files(
  'line.c',
  'policy_copy.c',
  'reader.c',
  'record.c',
  'stand_in.c',
  'summary.c',
  'writer.c',
)

audit_dep = declare_dependency(
  dependencies: base_dep,
  link_with: static_library('audit', audit_sources, dependencies: base_dep),
)
