programs += {
  'airlock-volume': {'sources': files('main.c'), 'dependencies': [guest_dep, runtime_dep]},
}
