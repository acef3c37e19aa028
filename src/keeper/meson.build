# The keeper's end of the guest protocol.
link_dep = declare_dependency(
  dependencies: wire_dep,
  link_with: static_library('link',
    'console.c',
    'console_input.c',
    'console_output.c',
    'console_port.c',
    'console_terminal.c',
    'link.c',
    'trust.c',
    dependencies: wire_dep,
  ),
)

keeper_sources = files(run_command(lister, meson.current_source_dir(), 'main.c', 'console.c', 'console_input.c', 'console_output.c', 'console_port.c', 'console_terminal.c', 'link.c', 'trust.c', check: true).stdout().split())
keeper_needs = [audit_dep, link_dep, net_dep, runtime_dep, sandbox_dep]

keeper_dep = declare_dependency(
  dependencies: keeper_needs,
  link_with: static_library('keeper', keeper_sources, dependencies: keeper_needs),
)

programs += {
  'airlock-keeper': {'sources': files('main.c'), 'dependencies': keeper_dep},
}
