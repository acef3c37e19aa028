unit_tests += {
  'runtime/vm_pages': runtime_dep,
  'runtime/vm_qmp': runtime_dep,
  'runtime/vm_sparse': runtime_dep,
  'runtime/vm_stamp': runtime_dep,
}
fuzzers += {
  'vm_qmp': runtime_dep,
  'vm_stamp': runtime_dep,
}
