test('store',
  executable('contract_store', 'store.c',
    include_directories: tests_inc,
    dependencies: [cmocka_dep, store_dep],
  ),
  suite: 'contract',
)

test('runtime',
  executable('contract_runtime', 'runtime.c',
    include_directories: tests_inc,
    dependencies: [cmocka_dep, runtime_dep],
  ),
  suite: 'contract',
)
