unit_tests += {
  'keeper/actions': keeper_dep,
  'server/webhook_url': server_dep,
}
fuzzers += {
  'action_json': action_json_dep,
  'webhook_url': server_dep,
}
