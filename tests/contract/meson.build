# test_stores.py runs these again, on PostgreSQL and S3.
foreach name, deps : {'blobs': storage_dep, 'db': store_dep, 'store': store_dep}
  test(name,
    executable('contract_' + name, name + '.c',
      include_directories: tests_inc,
      dependencies: [cmocka_dep, deps, dependency('threads')],
    ),
    suite: 'contract',
  )
endforeach

test('runtime',
  executable('contract_runtime', 'runtime.c',
    include_directories: tests_inc,
    dependencies: [cmocka_dep, runtime_dep],
  ),
  suite: 'contract',
)
