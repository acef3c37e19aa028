tests_inc = include_directories('.')

subdir('unit')
subdir('contract')
subdir('security')
if sanitized
  subdir('fuzz')
endif
