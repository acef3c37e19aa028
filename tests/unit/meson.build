cmocka_dep = dependency('cmocka')

# FOLDER/NAME.c tests src/FOLDER, and is linked with these.
unit_tests = {
  'crypto/aead': crypto_dep,
  'crypto/ca': crypto_dep,
  'crypto/secret': secret_dep,
  'wire/vault': wire_dep,
}

foreach name, deps : unit_tests
  test(name,
    executable(name.underscorify(), name + '.c',
      include_directories: tests_inc,
      dependencies: [cmocka_dep, deps],
    ),
    suite: 'unit',
  )
endforeach
