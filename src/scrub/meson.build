scrub_sources = files(
  'decoder.c',
  'filter.c',
  'framer.c',
  'grpc.c',
  'pattern.c',
  'scrub.c',
  'sieve.c',
  'spelling.c',
  'stream.c',
)
scrub_needs = [
  base_dep,
  dependency('libbrotlidec'),
  dependency('libzstd'),
  dependency('zlib'),
]

scrub_dep = declare_dependency(
  dependencies: scrub_needs,
  link_with: static_library('scrub', scrub_sources, dependencies: scrub_needs),
)
