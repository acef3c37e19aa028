sandbox_sources = files(
  'folder.c',
)

sandbox_deps = [wire_dep, crypto_dep, policy_dep]
sandbox_dep = declare_dependency(
  dependencies: sandbox_deps,
  link_with: static_library('sandbox', sandbox_sources, dependencies: sandbox_deps),
)
