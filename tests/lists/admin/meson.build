unit_tests += {
  'policy/within': policy_dep,
}
fuzzers += {
}
executable('route_probe', '../../security/route_probe.c', dependencies: server_needs, link_whole: server_lib)
