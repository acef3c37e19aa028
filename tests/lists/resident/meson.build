unit_tests += {
  'keeper/jobs': keeper_dep,
  'sandbox/resident': [sandbox_dep, runtime_dep],
  'sandbox/vault': sandbox_dep,
}
fuzzers += {
  'guest_usage': guest_dep,
  'keeper_sessions': keeper_dep,
}
