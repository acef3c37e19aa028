version: v1
egress:
  default_action: deny
  allow:
    - domain: "@HOST@"
tls_interception: "on"
network_credential_rules:
  - rule_id: api
    destination: {exact_host: "@HOST@"}
    credential_header_bindings:
      - header_name: authorization
        credential_reference_id: token
        format: "Bearer {secret}"
    supported_http_methods: [GET, PUT]
