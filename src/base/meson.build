ev_dep = cc.find_library('ev')

base_sources = files(
  'arena.c',
  'buf.c',
  'err.c',
  'fd.c',
  'home.c',
  'host.c',
  'log.c',
  'loop.c',
  'mem.c',
  'reader.c',
  'slice.c',
  'spawn.c',
  'text.c',
  'units.c',
)

base_dep = declare_dependency(
  include_directories: src_inc,
  dependencies: ev_dep,
  link_with: static_library('base', base_sources,
    include_directories: src_inc,
    implicit_include_directories: false, # or our spawn.h hides the C library's
  ),
)
