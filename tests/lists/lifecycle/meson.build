unit_tests += {'server/lasting': server_dep}
