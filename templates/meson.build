# The recipe is built in, so that it is there wherever airlock is installed.
recipe = import('fs').read('base.sh')
foreach plain, escaped : {'\\': '\\\\', '"': '\\"', '\n': '\\n'}
  recipe = recipe.replace(plain, escaped)
endforeach
configure_file(
  output: 'base_recipe.h',
  configuration: {'BASE_RECIPE': '"' + recipe + '"'},
)
recipes_dep = declare_dependency(include_directories: '.')
