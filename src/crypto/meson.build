# Apart from the rest, so that holding a secret does not load libcrypto.
secret_dep = declare_dependency(
  dependencies: base_dep,
  link_with: static_library('secret', 'secret.c', dependencies: base_dep),
)

crypto_dep = declare_dependency(dependencies: secret_dep)
