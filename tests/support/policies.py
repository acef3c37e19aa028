"""Short ways to write policy documents."""

METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]


def selector(what, **narrowing):
    """From a name, a wildcard, an address or a CIDR. A selector is returned as it is."""
    if isinstance(what, dict):
        return what
    if what.startswith("*."):
        kind = "wildcard_domain"
    elif "/" in what:
        kind = "cidr"
    else:
        kind = "ip" if ":" in what or what[-1].isdigit() else "domain"
    return {kind: what, **narrowing}


def credential(host, secret="token", *, rule_id="api", methods=METHODS, binding=None, **fields):
    """A rule that sends `secret` as a bearer token, unless `binding` says otherwise."""
    where = {key: fields.pop(key) for key in ("port", "path_prefix") if key in fields}
    binding = binding or {"header_name": "authorization", "format": "Bearer {secret}"}
    return {
        "rule_id": rule_id,
        "destination": {"exact_host": host, **where},
        "credential_header_bindings": [{"credential_reference_id": secret, **binding}],
        "supported_http_methods": methods,
        **fields,
    }


def policy(*allow, deny=(), rules=(), exempt=(), default="deny", intercept=True):
    return {
        "version": "v1",
        "egress": {
            "default_action": default,
            "allow": [selector(item) for item in allow],
            "deny": [selector(item) for item in deny],
        },
        "tls_interception": "on" if intercept else "off",
        "tls_interception_exemptions": [selector(item) for item in exempt],
        "network_credential_rules": list(rules),
    }


def credentialed(host, *also_allowed, **rule):
    """Allows `host`, and sends it the secret called "token"."""
    return policy(host, *also_allowed, rules=[credential(host, **rule)])
