# The recipes are built in, so that they are there wherever airlock is installed.
recipe_files = ['base.sh', 'code-interpreter-v1.sh', 'interpreter/install.sh', 'interpreter/start.sh']
foreach name : [
  '__init__.py',
  '__main__.py',
  'cells.js',
  'charts.py',
  'context.py',
  'displays.py',
  'events.py',
  'kernel.py',
  'languages.py',
  'node_kernel.py',
  'web.py',
]
  recipe_files += 'interpreter/airlock_interpreter' / name
endforeach

rows = ''
foreach name : recipe_files
  text = import('fs').read(name)
  foreach plain, escaped : {'\\': '\\\\', '"': '\\"', '\n': '\\n', '?': '\\?'}
    text = text.replace(plain, escaped)
  endforeach
  rows += '{"' + name + '", "' + text + '"},'
endforeach
configure_file(output: 'recipe_files.h', configuration: {'RECIPE_FILES': rows})
recipes_dep = declare_dependency(include_directories: '.')
