# NAME.c is a libFuzzer harness, linked with these. Its corpus is corpus/NAME.
fuzzers += {
  'channel': wire_dep,
  'doc': doc_dep,
  'host': base_dep,
  'policy': policy_dep,
  'policy_path': policy_dep,
  'text': doc_dep,
  'audit_log': [audit_dep],
  'audit_record': [audit_dep],
  'scrub_filter': [scrub_dep],
  'scrub_search': [scrub_dep],
  'gateway_dns': gateway_dep,
  'gateway_frames': gateway_dep,
  'gateway_sniff': gateway_dep,
  'gateway_traffic': gateway_dep,
  'http_h1': http_dep,
  'guest_session': guest_dep,
  'keeper_broker': keeper_dep,
  'keeper_control': keeper_dep,
  'keeper_relay': keeper_dep,
  'net_resolver': net_dep,
  'net_tunnel': net_dep,
  'sandbox_spec': sandbox_dep,
  'keeper_link': link_dep,
  'vault_lease': vault_dep,
  'vault_reply': [vault_dep, sandbox_dep],
  'vault_request': vault_dep,
}

foreach name, deps : fuzzers
  fuzzer = executable('fuzz_' + name, name + '.c',
    get_option('fuzz') ? [] : 'replay.c',
    include_directories: tests_inc,
    link_args: get_option('fuzz') ? '-fsanitize=fuzzer' : [],
    dependencies: deps,
  )
  if not get_option('fuzz')
    test(name, fuzzer, suite: 'corpus', timeout: 120,
      args: meson.current_source_dir() / 'corpus' / name,
    )
  endif
endforeach
