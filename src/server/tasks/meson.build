# The runners, as C strings.
runners = configuration_data()
foreach name : ['py', 'js', 'sh']
  text = import('fs').read('runner.' + name)
  foreach plain, escaped : {'\\': '\\\\', '"': '\\"', '\n': '\\n', '?': '\\?'}
    text = text.replace(plain, escaped)
  endforeach
  runners.set('RUNNER_' + name.to_upper(), '"' + text + '"')
endforeach
configure_file(output: 'runners.h', configuration: runners)
