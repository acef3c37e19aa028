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

keeper_dep = declare_dependency(dependencies: base_dep)
