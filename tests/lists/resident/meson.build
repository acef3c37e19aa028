unit_tests += {
  'sandbox/resident': [sandbox_dep, runtime_dep],
}
fuzzers += {
  'guest_usage': guest_dep,
  'keeper_sessions': keeper_dep,
}
