wire_sources = files(run_command(lister, meson.current_source_dir(), check: true).stdout().split())

wire_dep = declare_dependency(
  dependencies: base_dep,
  link_with: static_library('wire', wire_sources, dependencies: base_dep),
)
