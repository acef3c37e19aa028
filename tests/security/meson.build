executable('jail_probe', 'jail_probe.c', dependencies: base_dep)
