sandbox_sources = files(
  'folder.c',
  'furnish.c',
  'hide.c',
  'install.c',
  'kept.c',
  'node_lease.c',
  'resident_call.c',
  'resident_start.c',
  'resident_sweep.c',
  'resident_watch.c',
  'settings.c',
  'settings_load.c',
  'settings_stores.c',
  'snapshot.c',
  'spec.c',
  'vault.c',
  'vault_dial.c',
  'workspace.c',
)

sandbox_deps = [wire_dep, secret_dep, policy_dep, net_dep, image_dep]
sandbox_dep = declare_dependency(
  dependencies: sandbox_deps,
  link_with: static_library('sandbox', sandbox_sources, dependencies: sandbox_deps),
)
