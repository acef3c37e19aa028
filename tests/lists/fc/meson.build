unit_tests += {
  'runtime/firecracker_answer': runtime_dep,
}
fuzzers += {
  'firecracker_answer': runtime_dep,
  'kernel_image': builder_dep,
}
