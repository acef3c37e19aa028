cmocka_dep = dependency('cmocka')

# FOLDER/NAME.c tests src/FOLDER, and is linked with these.
unit_tests = {
}

foreach name, deps : unit_tests
  test(name, suite: 'unit',
    executable(name.underscorify(), name + '.c',
      include_directories: tests_inc,
      dependencies: [cmocka_dep, deps],
    ),
  )
endforeach
