# unit_tests += {'folder/name': some_dep}
# fuzzers += {'name': some_dep}
