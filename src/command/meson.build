command_sources = files(run_command(lister, meson.current_source_dir(), check: true).stdout().split())
command_needs = [policy_dep, sandbox_dep]

command_dep = declare_dependency(
  dependencies: command_needs,
  link_with: static_library('command', command_sources, dependencies: command_needs),
)
