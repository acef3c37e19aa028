# Anthropic's API for Claude Code, with the secret named claude-code: an API key.
# The tool asks before it uses ANTHROPIC_API_KEY, and not before this variable.
version: v1
egress:
  default_action: deny
  allow:
    - {domain: api.anthropic.com, ports: [443]}
tls_interception: "on"
network_credential_rules:
  - rule_id: claude-code
    destination: {exact_host: api.anthropic.com}
    credential_header_bindings:
      - header_name: x-api-key
        credential_reference_id: claude-code
    supported_http_methods: [GET, POST, HEAD]
    placeholder_env: [ANTHROPIC_AUTH_TOKEN]
