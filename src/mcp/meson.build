# A message is one line.
tools = ''
foreach line : import('fs').read('tools.json').split('\n')
  tools += line.strip()
endforeach
configure_file(
  output: 'tools_json.h',
  configuration: {
    'TOOLS_JSON': '"@0@"'.format(tools.replace('\\', '\\\\').replace('"', '\\"')),
  },
)

mcp_sources = files(
  'box.c',
  'call.c',
  'checkpoints.c',
  'lines.c',
  'rpc.c',
  'session.c',
  'tool_command.c',
  'tool_files.c',
  'tool_state.c',
)
mcp_needs = [runtime_dep, sandbox_dep]

mcp_dep = declare_dependency(
  dependencies: mcp_needs,
  link_with: static_library('mcp', mcp_sources, dependencies: mcp_needs),
)

programs += {'airlock-mcp': {'sources': files('main.c'), 'dependencies': mcp_dep}}
