tests_inc = include_directories('.')

unit_tests = {}
fuzzers = {}
foreach area : ['chunks', 'machine', 'guest', 'keeper', 'lifecycle', 'rest', 'envd', 'interp', 'later']
  subdir('lists' / area)
endforeach

subdir('unit')
subdir('contract')
subdir('security')
subdir('fuzz')
