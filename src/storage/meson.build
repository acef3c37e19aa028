storage_sources = files(
  'blob_s3.c',
  'holds.c',
  's3_client.c',
  's3_url.c',
  's3_xml.c',
  'serve.c',
  'serve_blobs.c',
  'serve_secrets.c',
)
storage_needs = [command_dep, crypto_dep, store_dep, dependency('libcurl')]

storage_dep = declare_dependency(
  dependencies: storage_needs,
  link_with: static_library('storage', storage_sources, dependencies: storage_needs),
)

programs += {
  'airlock-store': {'sources': files('main.c'), 'dependencies': storage_dep},
}
