cli_dep = declare_dependency(
  dependencies: base_dep,
  link_with: static_library('cli', 'help.c', 'options.c', dependencies: base_dep),
)

profile = import('fs').read('../../deploy/apparmor/airlock')
configure_file(
  output: 'apparmor_profile.h',
  configuration: {
    'APPARMOR_PROFILE': '"@0@"'.format(profile.replace('"', '\\"').replace('\n', '\\n')),
  },
)

cli_sources = files(
  'apparmor.c',
  'audit.c',
  'doctor.c',
  'main.c',
  'policy.c',
  'policy_options.c',
  'policy_set.c',
  'prompt.c',
  'ps.c',
  'run.c',
  'secret.c',
)

cli_deps = [
  audit_dep,
  cli_dep,
  policy_dep,
  runtime_dep,
  sandbox_dep,
]

programs += {'airlock': {'sources': cli_sources, 'dependencies': cli_deps}}
