"""Each kind of credential rule goes through the API as the OpenAPI document describes it."""

import jsonschema

from support import aws, postgres
from support.mail import mail_policy
from support.policies import policy
from support.tenants import good

WEB = {
    "rule_id": "web",
    "destination": {"exact_host": "api.example.com"},
    "supported_http_methods": ["GET"],
    "credential_query_bindings": [{"parameter_name": "key", "credential_reference_id": "key"}],
    "client_certificate": {"credential_reference_id": "key"},
}


def test_every_kind_fits_the_schema(server, airlock):
    rules = [WEB, aws.rule(mint=["sts:AssumeRole"]), postgres.rule(url_env="URL")]
    document = policy("example.com", rules=rules + mail_policy()["network_credential_rules"])
    for name in ("key", "aws", "db", "mail"):
        airlock.secret(name)
    sandbox = server.create(network_policy=document)
    kept = good(server.api.get(f"/v1/sandboxes/{sandbox}/network-policy"))
    assert len(kept["network_credential_rules"]) == 4

    components = good(server.api.get("/openapi.json"))["components"]
    schema = {"$ref": "#/components/schemas/NetworkPolicy", "components": components}
    for each in document, kept:
        jsonschema.Draft4Validator(schema).validate(each)
