# GitHub's API, gh, and git over HTTPS, with the secret named github.
version: v1
egress:
  default_action: deny
  allow:
    - {domain: api.github.com, ports: [443]}
    - {domain: uploads.github.com, ports: [443]}
    - {domain: github.com, ports: [443]}
    # Downloads. All but the first take signed links, so they get no credential.
    - domain: raw.githubusercontent.com
      ports: [443]
      methods: [GET, HEAD]
    - domain: codeload.github.com
      ports: [443]
      methods: [GET, HEAD]
    - domain: objects.githubusercontent.com
      ports: [443]
      methods: [GET, HEAD]
    - domain: release-assets.githubusercontent.com
      ports: [443]
      methods: [GET, HEAD]
    - domain: github-cloud.githubusercontent.com # Git LFS
      ports: [443]
      methods: [GET, HEAD]
tls_interception: "on"
network_credential_rules:
  - rule_id: github
    destination: {exact_host: api.github.com}
    credential_header_bindings:
      - header_name: authorization
        credential_reference_id: github
        format: "Bearer {secret}"
    supported_http_methods: [GET, POST, HEAD, DELETE, PATCH, PUT]
    placeholder_env: [GH_TOKEN, GITHUB_TOKEN]
  - rule_id: github-uploads
    destination: {exact_host: uploads.github.com}
    credential_header_bindings:
      - header_name: authorization
        credential_reference_id: github
        format: "Bearer {secret}"
    supported_http_methods: [POST]
  - rule_id: github-git
    destination: {exact_host: github.com}
    credential_header_bindings:
      - header_name: authorization
        credential_reference_id: github
        basic_user: x-access-token
    supported_http_methods: [GET, POST, HEAD]
  - rule_id: github-raw
    destination: {exact_host: raw.githubusercontent.com}
    credential_header_bindings:
      - header_name: authorization
        credential_reference_id: github
        format: "Bearer {secret}"
    supported_http_methods: [GET, HEAD]
