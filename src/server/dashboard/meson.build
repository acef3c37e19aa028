web_files = []
foreach name : [
  'api.js', 'app.js', 'dom.js', 'format.js', 'icon.svg', 'index.html', 'keys.js', 'list.js',
  'plot.js', 'sandbox.js', 'sandboxes.js', 'screen.js', 'secrets.js', 'snapshots.js', 'style.css',
  'templates.js', 'terminal.js', 'traffic.js', 'usage.js', 'vt.js',
]
  web_files += files(meson.project_source_root() / 'web' / name)
endforeach

server_sources += files('dashboard.c')
server_sources += custom_target('web',
  input: web_files,
  output: 'web.c',
  command: [find_program('python3'), files('embed.py'), '@OUTPUT@', '@INPUT@'],
)
