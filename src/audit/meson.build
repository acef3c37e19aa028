audit_sources = files(
  'line.c',
  'reader.c',
  'record.c',
  'summary.c',
  'writer.c',
)
audit_needs = [base_dep, dependency('jansson')]

audit_dep = declare_dependency(
  dependencies: audit_needs,
  link_with: static_library('audit', audit_sources, dependencies: audit_needs),
)
