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
    'link_process.c',
    'link_record.c',
    'trust.c',
    dependencies: wire_dep,
  ),
)

keeper_sources = files(
  'actions.c',
  'archive.c',
  'broker.c',
  'conduit.c',
  'control.c',
  'control_life.c',
  'control_sessions.c',
  'countdown.c',
  'egress.c',
  'fence.c',
  'freezer.c',
  'front.c',
  'handback.c',
  'job.c',
  'job_record.c',
  'jobs.c',
  'journal.c',
  'keeper.c',
  'keeping.c',
  'lease.c',
  'members.c',
  'origin.c',
  'publish.c',
  'record.c',
  'rehearsal.c',
  'relay.c',
  'residence.c',
  'retained.c',
  'saver.c',
  'start.c',
  'supervisor.c',
  'terms.c',
  'uses.c',
  'volumes.c',
  'workspace.c',
)
keeper_needs = [audit_dep, link_dep, net_dep, runtime_dep, sandbox_dep, dependency('threads')]

keeper_dep = declare_dependency(
  dependencies: keeper_needs,
  link_with: static_library('keeper', keeper_sources, dependencies: keeper_needs),
)

programs += {
  'airlock-keeper': {'sources': files('main.c'), 'dependencies': keeper_dep},
}
