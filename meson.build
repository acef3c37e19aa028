project('airlock', 'c',
  version: '0.1.0',
  meson_version: '>=1.0',
  default_options: [
    'c_std=gnu17',
    'warning_level=2',
    'werror=true',
    'b_pie=true',
  ],
)

cc = meson.get_compiler('c')
sanitized = get_option('b_sanitize') != 'none'

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DGUEST_STATIC="airlock-guest@0@"'.format(sanitized ? '-static' : ''),
  '-DAIRLOCK_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wconversion',
    '-Wformat=2',
    '-Wimplicit-fallthrough',
    '-Wmissing-prototypes',
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wvla',
    '-Wwrite-strings',
    '-Wno-format-truncation', # messages are cut to fit on purpose
    '-Wno-missing-field-initializers',
    '-fcf-protection',
    '-fdata-sections',
    '-ffunction-sections',
    '-fno-strict-aliasing', # libev's macros need it
    '-fstack-clash-protection',
    '-fstack-protector-strong',
  ),
  language: 'c',
)
if not sanitized and get_option('optimization') not in ['0', 'g']
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', language: 'c')
endif
if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif
add_project_link_arguments(
  '-Wl,-z,relro,-z,now,-z,noexecstack',
  '-Wl,--gc-sections',
  language: 'c',
)

src_inc = include_directories('src')

# A folder may use only those before it. Each defines NAME_dep, and a program's
# folder adds its executable's arguments to `programs`.
subdir('templates')
programs = {}
foreach folder : [
  'base', 'wire', 'crypto', 'policy', 'net', 'http', 'scrub', 'audit', 'store',
  'image', 'runtime', 'sandbox', 'command',
  'guest', 'init', 'keeper', 'gateway', 'vault', 'provider', 'snapshot', 'storage', 'workspace',
  'builder', 'inventory', 'learn', 'server', 'client', 'mcp', 'cli',
]
  subdir('src' / folder)
endforeach

# Defined here so that they land side by side, where each looks for the others.
executables = []
foreach name, arguments : programs
  executables += executable(name,
    kwargs: arguments,
    install: true,
    install_dir: name == 'airlock' ? 'bin' : 'libexec/airlock',
  )
endforeach

subdir('deploy')
subdir('bench')
if get_option('tests')
  subdir('tests')
endif
