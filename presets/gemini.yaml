# Google's Gemini API, with the secret named gemini.
version: v1
egress:
  default_action: deny
  allow:
    - {domain: generativelanguage.googleapis.com, ports: [443]}
  # These answer with a short-lived key, which the agent could then carry off.
  deny:
    - domain: generativelanguage.googleapis.com
      path_prefix: /v1/auth_tokens
    - domain: generativelanguage.googleapis.com
      path_prefix: /v1alpha/auth_tokens
    - domain: generativelanguage.googleapis.com
      path_prefix: /v1beta/auth_tokens
tls_interception: "on"
network_credential_rules:
  - rule_id: gemini
    destination: {exact_host: generativelanguage.googleapis.com}
    credential_header_bindings:
      - {header_name: x-goog-api-key, credential_reference_id: gemini}
    supported_http_methods: [GET, POST, HEAD, DELETE, PATCH, PUT]
    placeholder_env: [GEMINI_API_KEY]
  - rule_id: gemini-openai
    destination:
      exact_host: generativelanguage.googleapis.com
      path_prefix: /v1beta/openai
    credential_header_bindings:
      - header_name: authorization
        credential_reference_id: gemini
        format: "Bearer {secret}"
    supported_http_methods: [GET, POST]
