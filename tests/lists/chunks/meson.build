unit_tests += {
  'sandbox/snapshot': sandbox_dep,
  'snapshot/depot': snapshot_dep,
}
fuzzers += {'snapshot_records': snapshot_dep}
