executable('jail_probe', 'jail_probe.c', dependencies: base_dep)
executable('lease_probe', 'lease_probe.c', dependencies: base_dep)
executable('route_probe', 'route_probe.c', dependencies: server_dep)
