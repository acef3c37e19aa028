workspace_sources = files(
  'apply.c',
  'begin.c',
  'carry.c',
  'commands.c',
  'durable.c',
  'ext4.c',
  'ext4_journal.c',
  'filter.c',
  'git_config.c',
  'glob.c',
  'held.c',
  'ledger.c',
  'mask.c',
  'pack.c',
  'place.c',
  'record.c',
  'remove.c',
  'stream.c',
  'summary.c',
  'survey.c',
  'write_back.c',
)
workspace_needs = [command_dep, runtime_dep, dependency('ext2fs'), dependency('com_err')]

workspace_dep = declare_dependency(
  dependencies: workspace_needs,
  link_with: static_library('workspace', workspace_sources, dependencies: workspace_needs),
)

programs += {
  'airlock-workspace': {'sources': files('main.c'), 'dependencies': workspace_dep},
}
