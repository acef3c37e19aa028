# OpenAI's API for Codex, with the secret named codex: an API key.
version: v1
egress:
  default_action: deny
  allow:
    - {domain: api.openai.com, ports: [443]}
tls_interception: "on"
network_credential_rules:
  - rule_id: codex
    destination: {exact_host: api.openai.com}
    credential_header_bindings:
      - header_name: authorization
        credential_reference_id: codex
        format: "Bearer {secret}"
    supported_http_methods: [GET, POST, HEAD]
    placeholder_env: [OPENAI_API_KEY]
