# Stripe's API and file uploads, with the secret named stripe.
version: v1
egress:
  default_action: deny
  allow:
    - {domain: api.stripe.com, ports: [443]}
    - {domain: files.stripe.com, ports: [443]}
tls_interception: "on"
network_credential_rules:
  - rule_id: stripe
    destination: {exact_host: api.stripe.com}
    credential_header_bindings:
      - header_name: authorization
        credential_reference_id: stripe
        format: "Bearer {secret}"
    supported_http_methods: [GET, POST, HEAD, DELETE]
    placeholder_env: [STRIPE_API_KEY, STRIPE_SECRET_KEY]
  - rule_id: stripe-files
    destination: {exact_host: files.stripe.com}
    credential_header_bindings:
      - header_name: authorization
        credential_reference_id: stripe
        format: "Bearer {secret}"
    supported_http_methods: [GET, POST, HEAD]
