# AWS's services under amazonaws.com, in every region, with the secret named aws.
version: v1
egress:
  default_action: deny
  allow:
    - {wildcard_domain: "*.amazonaws.com", ports: [443]}
tls_interception: "on"
network_credential_rules:
  - rule_id: aws
    destination: {wildcard_host: "*.amazonaws.com"}
    aws_sigv4:
      credential_reference_id: aws
      services: ["*"]
      regions: ["*"]
    supported_http_methods: [GET, POST, HEAD, DELETE, PATCH, PUT]
