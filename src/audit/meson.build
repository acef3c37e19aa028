audit_sources = files(
  'line.c',
  'reader.c',
  'record.c',
  'summary.c',
  'writer.c',
)

audit_dep = declare_dependency(
  dependencies: base_dep,
  link_with: static_library('audit', audit_sources, dependencies: base_dep),
)
