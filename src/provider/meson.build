provider_sources = files(
  'aws.c',
  'call.c',
  'command.c',
  'file.c',
  'github.c',
  'hashicorp.c',
  'job.c',
  'oauth2.c',
  'service.c',
)
provider_needs = [crypto_dep, http_dep, sandbox_dep]

provider_dep = declare_dependency(
  dependencies: provider_needs,
  link_with: static_library('provider', provider_sources, dependencies: provider_needs),
)

programs += {
  'airlock-provider': {'sources': files('main.c'), 'dependencies': provider_dep},
}
