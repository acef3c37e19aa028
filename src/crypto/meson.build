# Apart from the rest, so that holding a secret does not load libcrypto.
secret_dep = declare_dependency(
  dependencies: base_dep,
  link_with: static_library('secret', 'secret.c', dependencies: base_dep),
)

crypto_sources = files(
  'aead.c',
  'aws_key.c',
  'ca.c',
  'crypto.c',
  'mac.c',
  'p256.c',
  'scram.c',
  'sigv4.c',
)
crypto_needs = [secret_dep, dependency('libcrypto', version: '>=3.0')]

crypto_dep = declare_dependency(
  dependencies: crypto_needs,
  link_with: static_library('sealing', crypto_sources, dependencies: crypto_needs),
)
