profile = import('fs').read('../../deploy/apparmor/airlock')
configure_file(
  output: 'apparmor_profile.h',
  configuration: {
    'APPARMOR_PROFILE': '"@0@"'.format(profile.replace('"', '\\"').replace('\n', '\\n')),
  },
)

schema_file = meson.project_source_root() / 'docs/policy.schema.json'
schema = import('fs').read(schema_file).replace('\\', '\\\\')
configure_file(
  output: 'policy_schema.h',
  configuration: {
    'POLICY_SCHEMA': '"@0@"'.format(schema.replace('"', '\\"').replace('\n', '\\n')),
  },
)

container_files = {}
foreach macro, name : {'CONTAINER_FLAGS': 'flags.txt', 'CONTAINER_SECCOMP': 'seccomp.json'}
  text = import('fs').read('../../deploy/container' / name)
  text = text.replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n')
  container_files += {macro: '"' + text + '"'}
endforeach
configure_file(output: 'container_files.h', configuration: container_files)

cli_sources = files(
  'apparmor.c',
  'audit.c',
  'container.c',
  'doctor.c',
  'doctor_machines.c',
  'kept.c',
  'main.c',
  'mcp.c',
  'policy.c',
  'policy_explain.c',
  'policy_set.c',
  'postgres.c',
  'ps.c',
  'rekey.c',
  'run.c',
  'run_kept.c',
  'run_learn.c',
  'run_presets.c',
  'run_screen.c',
  'secret.c',
  'workspace_options.c',
)

cli_deps = [
  audit_dep,
  command_dep,
  policy_dep,
  runtime_dep,
  sandbox_dep,
]

programs += {'airlock': {'sources': cli_sources, 'dependencies': cli_deps}}
