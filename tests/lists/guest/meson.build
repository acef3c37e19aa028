unit_tests += {'guest/archive': guest_dep}
fuzzers += {'guest_archive': guest_dep}
