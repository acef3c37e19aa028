gateway_sources = files(
  'action.c',
  'answer.c',
  'budget.c',
  'client.c',
  'credentials.c',
  'dial.c',
  'dns.c',
  'download.c',
  'exchange.c',
  'flow.c',
  'gateway.c',
  'identity.c',
  'journal.c',
  'lease.c',
  'leaves.c',
  'login.c',
  'lookup.c',
  'names.c',
  'pool.c',
  'postgres/auth.c',
  'postgres/message.c',
  'postgres/replies.c',
  'postgres/session.c',
  'postgres/startup.c',
  'push.c',
  'push_reader.c',
  'query.c',
  'refusal.c',
  'relay.c',
  'request.c',
  'response.c',
  'roots.c',
  'route.c',
  'service.c',
  'sniff.c',
  'tls.c',
  'upload.c',
)
gateway_needs = [action_json_dep, crypto_dep, policy_dep, http_dep, scrub_dep, audit_dep]

gateway_dep = declare_dependency(
  dependencies: gateway_needs,
  link_with: static_library('gateway', gateway_sources, dependencies: gateway_needs),
)

programs += {
  'airlock-gateway': {'sources': files('main.c'), 'dependencies': gateway_dep},
}
