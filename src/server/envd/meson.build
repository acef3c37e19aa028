server_sources += files(
  'download.c',
  'entry.c',
  'filesystem.c',
  'multipart.c',
  'ports.c',
  'process_control.c',
  'process_stream.c',
  'relay.c',
  'routes.c',
  'rpc.c',
  'selection.c',
  'upload.c',
)
