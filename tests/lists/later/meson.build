# unit_tests += {'folder/name': some_dep}
# fuzzers += {'name': some_dep}
fuzzers += {'volume_entry': server_dep}
