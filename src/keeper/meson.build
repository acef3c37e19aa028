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

keeper_sources = files(
  'actions.c',
  'broker.c',
  'control.c',
  'egress.c',
  'job.c',
  'jobs.c',
  'journal.c',
  'keeper.c',
  'lease.c',
  'relay.c',
  'residence.c',
  'retained.c',
  'supervisor.c',
)
keeper_needs = [audit_dep, link_dep, net_dep, runtime_dep, sandbox_dep]

keeper_dep = declare_dependency(
  dependencies: keeper_needs,
  link_with: static_library('keeper', keeper_sources, dependencies: keeper_needs),
)

programs += {
  'airlock-keeper': {'sources': files('main.c'), 'dependencies': keeper_dep},
}
