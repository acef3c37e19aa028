profile = import('fs').read('../../deploy/apparmor/airlock')
configure_file(
  output: 'apparmor_profile.h',
  configuration: {
    'APPARMOR_PROFILE': '"@0@"'.format(profile.replace('"', '\\"').replace('\n', '\\n')),
  },
)

cli_sources = files(run_command(lister, meson.current_source_dir(), check: true).stdout().split())

cli_deps = [
  audit_dep,
  command_dep,
  policy_dep,
  runtime_dep,
  sandbox_dep,
]

programs += {'airlock': {'sources': cli_sources, 'dependencies': cli_deps}}
