programs += {
  'airlock-init': static_settings + {
    'sources': files(
  'kernel.c',
  'main.c',
  'network.c',
  'root.c',
  'transport.c',
),
    'dependencies': static_dep,
  },
}
