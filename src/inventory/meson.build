inventory_sources = files(
  'finding.c',
  'format.c',
  'listing.c',
  'mask.c',
  'pairs.c',
  'recall.c',
  'scan.c',
  'screen.c',
  'stock.c',
  'survey.c',
  'walk.c',
)
inventory_needs = [command_dep, runtime_dep]

inventory_dep = declare_dependency(
  dependencies: inventory_needs,
  link_with: static_library('inventory', inventory_sources, dependencies: inventory_needs),
)

programs += {
  'airlock-inventory': {'sources': files('main.c'), 'dependencies': inventory_dep},
}
