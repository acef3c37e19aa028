unit_tests += {
}
fuzzers += {
  'server_request': declare_dependency(dependencies: server_needs, link_whole: server_lib),
}
