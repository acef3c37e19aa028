script = import('fs').read('sitecustomize.py')
foreach plain, escaped : {'\\': '\\\\', '"': '\\"', '\n': '\\n'}
  script = script.replace(plain, escaped)
endforeach
configure_file(
  output: 'sitecustomize.h',
  configuration: {'SITECUSTOMIZE': '"' + script + '"'},
)

# All but what acts on the system, for which a fuzzer has harmless stand-ins.
guest_sources = files(
  'account.c',
  'environment.c',
  'export.c',
  'files.c',
  'input.c',
  'keystore.c',
  'output.c',
  'process.c',
  'roots.c',
  'session.c',
  'trust.c',
  'usage.c',
  'services/archive.c',
  'services/restore.c',
  'services/save.c',
)
subdir('services')
guest_lib = static_library('guest', guest_sources, dependencies: wire_dep)
guest_dep = declare_dependency(
  dependencies: wire_dep,
  link_with: guest_lib,
)

# Static, to run in any template. The sanitizers cannot be, so a build that has
# them uses them only over the host's, and has a second guest for the rest.
static_settings = {'link_args': ['-static-pie']}
static_dep = declare_dependency(dependencies: [wire_dep, cc.find_library('m')])
guest_program = {
  'sources': files('freezer.c', 'hold.c', 'launch.c', 'machine.c', 'main.c',
    'probe.c'),
  'dependencies': [wire_dep, cc.find_library('m')],
  'link_whole': guest_lib,
}
if sanitized
  static_settings += generator_settings
  static_dep = declare_dependency(
    include_directories: src_inc,
    dependencies: [ev_dep, cc.find_library('m')],
    link_with: static_library('unsanitized', base_sources, wire_sources,
      include_directories: src_inc,
      kwargs: generator_settings,
    ),
  )
  programs += {
    'airlock-guest': guest_program,
    'airlock-guest-static': static_settings + {
      'sources': [guest_sources, guest_program['sources']],
      'dependencies': static_dep,
    },
  }
else
  programs += {'airlock-guest': static_settings + guest_program}
endif
subdir('volume')
