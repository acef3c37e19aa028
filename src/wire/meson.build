wire_sources = files(
  'channel.c',
  'guest.c',
  'vault.c',
)

wire_dep = declare_dependency(
  dependencies: base_dep,
  link_with: static_library('wire', wire_sources, dependencies: base_dep),
)
