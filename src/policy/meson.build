# Each preset is compiled in as a row of a table: its name, then its text.
preset_rows = []
foreach name : [
  'anthropic',
  'aws',
  'claude-code',
  'codex',
  'gemini',
  'github',
  'gitlab',
  'openai',
  'slack',
  'stripe',
]
  text = import('fs').read(meson.project_source_root() / 'presets' / name + '.yaml')
  text = text.replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n')
  preset_rows += '{"' + name + '", "' + text + '"}'
endforeach
preset_header = configure_file(
  output: 'preset_rows.h',
  configuration: {'PRESET_ROWS': ', '.join(preset_rows)},
)

policy_sources = files(
  'advise.c',
  'aws_host.c',
  'decide.c',
  'derive.c',
  'extend.c',
  'field.c',
  'finish.c',
  'kind.c',
  'kind_aws.c',
  'kind_certificate.c',
  'kind_header.c',
  'kind_postgres.c',
  'kind_query.c',
  'kind_smtp.c',
  'mailbox.c',
  'path.c',
  'policy.c',
  'preset_github.c',
  'push.c',
  'push_read.c',
  'reach.c',
  'read.c',
  'read_rule.c',
  'risks.c',
  'selector.c',
  'widen.c',
  'within.c',
  'write.c',
)

policy_dep = declare_dependency(
  dependencies: doc_dep,
  link_with: static_library('policy', policy_sources, preset_header,
    dependencies: doc_dep,
  ),
)
