executable('jail_probe', 'jail_probe.c', dependencies: base_dep)
executable('lease_probe', 'lease_probe.c', dependencies: base_dep)
