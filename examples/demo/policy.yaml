version: v1
egress:
  default_action: deny
  allow:
    - domain: api.example.com
tls_interception: "on"
network_credential_rules:
  - rule_id: demo
    destination:
      exact_host: api.example.com
    supported_http_methods: [GET]
    credential_header_bindings:
      - header_name: authorization
        format: "Bearer {secret}"
        credential_reference_id: demo
