unit_tests += {
  'runtime/vm_console': runtime_dep,
}
fuzzers += {
  'vm_console': runtime_dep,
}
