programs += {
  'airlock-init': static_settings + {
    'sources': files(run_command(lister, meson.current_source_dir(), check: true).stdout().split()),
    'dependencies': static_dep,
  },
}
