script = import('fs').read('sitecustomize.py')
foreach plain, escaped : {'\\': '\\\\', '"': '\\"', '\n': '\\n'}
  script = script.replace(plain, escaped)
endforeach
configure_file(
  output: 'sitecustomize.h',
  configuration: {'SITECUSTOMIZE': '"' + script + '"'},
)

# All but launch.c, so that a fuzzer can put a harmless one in its place.
guest_dep = declare_dependency(
  dependencies: wire_dep,
  link_with: static_library('guest',
    'account.c',
    'environment.c',
    'input.c',
    'keystore.c',
    'output.c',
    'process.c',
    'session.c',
    'trust.c',
    dependencies: wire_dep,
  ),
)

# Static, to run in any template. The sanitizers cannot be.
programs += {
  'airlock-guest': {
    'sources': files('launch.c', 'main.c'),
    'dependencies': [guest_dep, cc.find_library('m')],
    'link_args': sanitized ? [] : ['-static-pie'],
  },
}
