net_sources = files(
  'address.c',
  'config.c',
  'dial.c',
  'guard.c',
  'race.c',
  'resolver.c',
  'tunnel.c',
)
net_needs = [base_dep, dependency('libcares')]

net_dep = declare_dependency(
  dependencies: net_needs,
  link_with: static_library('net', net_sources, dependencies: net_needs),
)
