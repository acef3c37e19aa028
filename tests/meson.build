tests_inc = include_directories('.')

unit_tests = {}
fuzzers = {}
foreach area : ['vm', 'fc', 'image', 'build', 'resident', 'data', 'tasks', 'admin', 'client', 'lead']
  subdir('lists' / area)
endforeach

subdir('unit')
subdir('contract')
subdir('security')
subdir('fuzz')
