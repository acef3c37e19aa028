# Anthropic's API, with the secret named anthropic.
# Some SDKs send the key as a Bearer token: the guard removes that stand-in.
version: v1
egress:
  default_action: deny
  allow:
    - {domain: api.anthropic.com, ports: [443]}
tls_interception: "on"
network_credential_rules:
  - rule_id: anthropic
    destination: {exact_host: api.anthropic.com}
    credential_header_bindings:
      - header_name: x-api-key
        credential_reference_id: anthropic
    supported_http_methods: [GET, POST, HEAD, DELETE, PATCH, PUT]
    placeholder_env: [ANTHROPIC_API_KEY]
