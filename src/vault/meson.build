vault_sources = files(
  'cache.c',
  'grant.c',
  'launcher.c',
  'lease.c',
  'manage.c',
  'master.c',
  'peers.c',
  'prefix.c',
  'rekey.c',
  'safe.c',
  'vault.c',
)
vault_needs = [wire_dep, audit_dep, crypto_dep, policy_dep, store_dep]

vault_dep = declare_dependency(
  dependencies: vault_needs,
  link_with: static_library('vault', vault_sources, dependencies: vault_needs),
)

programs += {
  'airlock-vault': {'sources': files('main.c'), 'dependencies': vault_dep},
}
