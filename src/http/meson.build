llhttp_dep = dependency('libllhttp', required: false)
if not llhttp_dep.found()
  # Debian 12 ships llhttp only as sources, in node-llhttp.
  llhttp_args = ['-isystem', '/usr/share/include/llhttp', '-DLLHTTP_STRICT_MODE=1']
  llhttp_dep = declare_dependency(
    compile_args: llhttp_args,
    link_with: static_library('llhttp',
      '/usr/share/llhttp/api.c',
      '/usr/share/llhttp/http.c',
      '/usr/share/llhttp/llhttp.c',
      c_args: llhttp_args + '-w',
    ),
  )
endif

http_sources = files(
  'alpn.c',
  'conn.c',
  'h1.c',
  'h1_parse.c',
  'h1_write.c',
  'h2.c',
  'h2_fields.c',
  'h2_setup.c',
  'msg.c',
  'single.c',
  'sse.c',
  'verify.c',
  'websocket.c',
)
http_needs = [
  base_dep,
  llhttp_dep,
  dependency('libnghttp2', version: '>=1.50'),
  dependency('openssl', version: '>=3.0'),
]

http_dep = declare_dependency(
  dependencies: http_needs,
  link_with: static_library('http', http_sources, dependencies: http_needs),
)
