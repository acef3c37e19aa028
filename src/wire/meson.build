wire_sources = files(
  'action.c',
  'channel.c',
  'guest.c',
  'provider.c',
  'recipe.c',
  'resident.c',
  'service.c',
  'source.c',
  'ustar.c',
  'vault.c',
)

wire_dep = declare_dependency(
  dependencies: base_dep,
  link_with: static_library('wire', wire_sources, dependencies: base_dep),
)

# Apart, so that the keeper and the guest need no jansson.
action_json_needs = [wire_dep, dependency('jansson', version: '>=2.14')]
action_json_dep = declare_dependency(
  dependencies: action_json_needs,
  link_with: static_library('action_json', 'action_json.c', dependencies: action_json_needs),
)
