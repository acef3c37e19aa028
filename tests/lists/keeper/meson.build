unit_tests += {'sandbox/lasting': [sandbox_dep, runtime_dep]}
fuzzers += {'keeper_record': keeper_dep}
