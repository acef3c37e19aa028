unit_tests += {
  'builder/dockerfile': builder_dep,
  'builder/registry': builder_dep,
}
fuzzers += {
  'dockerfile': builder_dep,
  'registry': builder_dep,
}
