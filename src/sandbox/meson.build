sandbox_sources = files(run_command(lister, meson.current_source_dir(), check: true).stdout().split())

sandbox_deps = [wire_dep, secret_dep, policy_dep, net_dep, image_dep]
sandbox_dep = declare_dependency(
  dependencies: sandbox_deps,
  link_with: static_library('sandbox', sandbox_sources, dependencies: sandbox_deps),
)
