# OpenAI's API, with the secret named openai.
version: v1
egress:
  default_action: deny
  allow:
    - {domain: api.openai.com, ports: [443]}
tls_interception: "on"
network_credential_rules:
  - rule_id: openai
    destination: {exact_host: api.openai.com}
    credential_header_bindings:
      - header_name: authorization
        credential_reference_id: openai
        format: "Bearer {secret}"
    supported_http_methods: [GET, POST, HEAD, DELETE, PATCH, PUT]
    placeholder_env: [OPENAI_API_KEY]
