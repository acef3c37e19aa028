runtime_generators = {
  'guest_filter.h': executable('guest_filter_gen', 'guest_filter_gen.c',
    dependencies: filter_gen_dep,
    kwargs: generator_settings,
  ),
  'network_messages.h': executable('network_gen', 'network_gen.c',
    include_directories: src_inc,
    dependencies: [dependency('libmnl'), dependency('libnftnl')],
    kwargs: generator_settings,
  ),
}

runtime_sources = files(run_command(lister, meson.current_source_dir(), check: true).stdout().split())
foreach header, generator : runtime_generators
  runtime_sources += custom_target(output: header, capture: true, command: generator)
endforeach

runtime_dep = declare_dependency(
  dependencies: [base_dep, image_dep],
  link_with: static_library('runtime', runtime_sources, dependencies: [base_dep, image_dep]),
)
