cmocka_dep = dependency('cmocka')

# FOLDER/NAME.c tests src/FOLDER, and is linked with these.
unit_tests = {
  'policy/advise': policy_dep,
  'policy/decide': policy_dep,
  'policy/decide_model': policy_dep,
  'policy/extend': policy_dep,
  'policy/parse': policy_dep,
  'policy/path': policy_dep,
  'policy/path_model': policy_dep,
  'audit/line': [audit_dep],
  'audit/log': [audit_dep],
  'audit/summary': [audit_dep],
  'crypto/aead': crypto_dep,
  'crypto/ca': crypto_dep,
  'crypto/secret': secret_dep,
  'scrub/decoder': [scrub_dep, dependency('libbrotlienc')],
  'scrub/framer': [scrub_dep],
  'scrub/sieve': [scrub_dep],
  'scrub/spelling': [scrub_dep],
  'scrub/stream': [scrub_dep],
  'guest/account': guest_dep,
  'guest/environment': guest_dep,
  'base/home': base_dep,
  'base/spawn': base_dep,
  'base/units': base_dep,
  'net/config': net_dep,
  'net/dial': net_dep,
  'net/guard': net_dep,
  'net/tunnel': net_dep,
  'sandbox/folder': sandbox_dep,
  'sandbox/settings': sandbox_dep,
  'sandbox/spec': sandbox_dep,
  'keeper/link': link_dep,
  'keeper/trust': link_dep,
  'wire/vault': wire_dep,
}

foreach name, deps : unit_tests
  test(name,
    executable(name.underscorify(), name + '.c',
      include_directories: tests_inc,
      dependencies: [cmocka_dep, deps],
    ),
    suite: 'unit',
  )
endforeach
