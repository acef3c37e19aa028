snapshot_sources = files(
  'chunk.c',
  'collect.c',
  'commands.c',
  'cut.c',
  'depot.c',
  'known.c',
  'load.c',
  'manifest.c',
  'save.c',
  'serve.c',
  'verbs.c',
)
snapshot_needs = [blob_dep, command_dep, crypto_dep, dependency('libzstd')]

snapshot_dep = declare_dependency(
  dependencies: snapshot_needs,
  link_with: static_library('snapshot', snapshot_sources, dependencies: snapshot_needs),
)

programs += {
  'airlock-snapshot': {'sources': files('main.c'), 'dependencies': snapshot_dep},
}
