builder_sources = files(run_command(lister, meson.current_source_dir(), 'main.c', check: true).stdout().split())
builder_needs = [
  audit_dep,
  command_dep,
  image_dep,
  recipes_dep,
  runtime_dep,
  dependency('ext2fs'),
  dependency('com_err'),
  dependency('jansson', version: '>=2.14'),
  dependency('libarchive', version: '>=3.6'),
  dependency('libcurl'),
  dependency('openssl', version: '>=3.0'),
]

builder_lib = static_library('builder', builder_sources, dependencies: builder_needs)
builder_dep = declare_dependency(dependencies: builder_needs, link_with: builder_lib)

programs += {
  'airlock-builder': {
    'sources': files('main.c'),
    'dependencies': builder_needs,
    'link_whole': builder_lib,
  },
}
