unit_tests += {'sandbox/lasting': [sandbox_dep, runtime_dep]}
