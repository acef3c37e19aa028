unit_tests += {
  'policy/within': policy_dep,
}
fuzzers += {
}
