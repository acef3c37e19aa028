guest_sources += files(
  'behalf.c',
  'call.c',
  'changes.c',
  'connect.c',
  'files.c',
  'journal.c',
  'move.c',
  'path.c',
  'tree.c',
  'watch.c',
  'write.c',
)
