storage_sources = files(
  'backup.c',
  'bale.c',
  'blob_s3.c',
  'check.c',
  'copy_blobs.c',
  'copy_database.c',
  'gather.c',
  'gather_stage.c',
  'holds.c',
  'move.c',
  'restore.c',
  's3_client.c',
  's3_url.c',
  's3_xml.c',
  'serve.c',
  'serve_blobs.c',
  'serve_secrets.c',
)
storage_needs = [
  command_dep,
  crypto_dep,
  runtime_dep,
  store_dep,
  dependency('libarchive', version: '>=3.6'),
  dependency('libcurl'),
]

storage_dep = declare_dependency(
  dependencies: storage_needs,
  link_with: static_library('storage', storage_sources, dependencies: storage_needs),
)

programs += {
  'airlock-store': {'sources': files('main.c'), 'dependencies': storage_dep},
}
