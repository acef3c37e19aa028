unit_tests += {
}
fuzzers += {
}
