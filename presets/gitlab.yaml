# GitLab.com's API, glab, and git over HTTPS, with the secret named gitlab.
version: v1
egress:
  default_action: deny
  allow:
    - {domain: gitlab.com, ports: [443]}
  # These make a token or add a key, which the agent could then use from anywhere. GitLab lets a
  # path end in .json and the like, so the last two name the folder above the call.
  deny:
    - domain: gitlab.com
      methods: [POST]
      path_prefix: /api/v4/personal_access_tokens
    - domain: gitlab.com
      methods: [POST]
      path_prefix: /api/v4/user
    - {domain: gitlab.com, path_prefix: /jwt}
tls_interception: "on"
network_credential_rules:
  - rule_id: gitlab
    destination: {exact_host: gitlab.com, path_prefix: /api}
    credential_header_bindings:
      - header_name: authorization
        credential_reference_id: gitlab
        format: "Bearer {secret}"
    supported_http_methods: [GET, POST, HEAD, DELETE, PATCH, PUT]
    placeholder_env: [GITLAB_TOKEN]
  - rule_id: gitlab-git
    destination: {exact_host: gitlab.com}
    credential_header_bindings:
      - header_name: authorization
        credential_reference_id: gitlab
        basic_user: oauth2
    supported_http_methods: [GET, POST, HEAD]
