ev_dep = cc.find_library('ev')

base_sources = files(
  'arena.c',
  'buf.c',
  'cidr.c',
  'dir.c',
  'err.c',
  'fd.c',
  'home.c',
  'host.c',
  'jail.c',
  'json_scan.c',
  'json_weight.c',
  'key_paths.c',
  'landlock.c',
  'log.c',
  'loop.c',
  'mem.c',
  'nearest.c',
  'pem.c',
  'reader.c',
  'slice.c',
  'spawn.c',
  'stores.c',
  'text.c',
  'units.c',
  'url.c',
  'workers.c',
)

# Generators run during the build, where a leak check would only get in the way.
generator_settings = {
  'c_args': get_option('fuzz') ? ['-fno-sanitize=fuzzer-no-link'] : [],
  'implicit_include_directories': false,
  'override_options': ['b_sanitize=none'],
}
filter_gen_dep = declare_dependency(
  include_directories: src_inc,
  sources: files('filter_gen.c'),
  dependencies: dependency('libseccomp'),
)
base_sources += custom_target(
  output: 'jail_filter.h',
  capture: true,
  command: executable('jail_gen', 'jail_gen.c',
    dependencies: filter_gen_dep,
    kwargs: generator_settings,
  ),
)

base_dep = declare_dependency(
  include_directories: src_inc,
  dependencies: ev_dep,
  link_with: static_library('base', base_sources,
    include_directories: src_inc,
    implicit_include_directories: false, # or our spawn.h hides the C library's
  ),
)

# Apart, so that only programs that read documents load libyaml.
yaml_dep = dependency('yaml-0.1')
doc_dep = declare_dependency(
  dependencies: base_dep,
  link_with: static_library('doc', 'doc.c', 'doc_parse.c', 'doc_text.c',
    dependencies: [base_dep, yaml_dep],
  ),
)
