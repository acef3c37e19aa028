# Slack's Web API and its files, with the secret named slack.
version: v1
egress:
  default_action: deny
  allow:
    - {domain: slack.com, ports: [443], path_prefix: /api}
    # An upload goes to a signed link, so it gets no credential.
    - {domain: files.slack.com, ports: [443], methods: [GET, HEAD, POST]}
tls_interception: "on"
network_credential_rules:
  - rule_id: slack
    destination: {exact_host: slack.com, path_prefix: /api}
    credential_header_bindings:
      - header_name: authorization
        credential_reference_id: slack
        format: "Bearer {secret}"
    supported_http_methods: [GET, POST]
    placeholder_env: [SLACK_BOT_TOKEN, SLACK_TOKEN]
  - rule_id: slack-files
    destination: {exact_host: files.slack.com}
    credential_header_bindings:
      - header_name: authorization
        credential_reference_id: slack
        format: "Bearer {secret}"
    supported_http_methods: [GET, HEAD]
