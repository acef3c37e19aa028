"""A tenant's sources, under the prefixes that the operator grants it."""

import contextlib
import json
import sqlite3
import uuid

import pytest

from security.canary_search import in_files
from support import canary, wait_until
from support.policies import credentialed, policy
from support.providers import SecretsManager, TokenServer
from support.scene import API, URL, token_in
from support.tenants import create, good, key_for, refusal, set_policy, status_of
from support.vault import stored

REFERENCES, SECRETS = "/v1/credential-references", "/v1/secrets"
ARNS = f"arn:aws:secretsmanager:{SecretsManager.REGION}:123456789012:secret:"
PREFIX = f"aws-secrets-manager:{ARNS}acme"


def grant(airlock, prefix, *options):
    airlock.cli("secret", "grant", prefix, "--tenant", "acme", *options, check=True)


@pytest.fixture
def aws(airlock, origins):
    manager = SecretsManager(origins)
    airlock.secret("reader", manager.login, "--logins")
    grant(airlock, PREFIX, "--login", "reader")
    return manager


def refer(client, arn, request_id="1", **more):
    body = {"provider": "aws_secrets_manager", "request_id": request_id, "secret_arn": arn}
    return client.post(REFERENCES, json=body | more)


def test_a_reference_from_its_making_to_its_end(airlock, origins, aws, serve):
    api, value = origins.https(API), "Bearer " + canary()
    server = serve()
    client = key_for(server, "acme")
    made = refer(client, aws.put("acme/key", SecretString=value))
    assert (made.status_code, aws.origin.requests) == (201, [])
    (reference,) = made.json().values()
    assert str(uuid.UUID(made.json()["credential_reference_id"])) == reference
    document = credentialed(API, secret=reference, binding={"header_name": "authorization"})
    sandbox = create(server, client, network_policy=document)
    assert status_of(server, client, sandbox, URL) == 200
    assert api.last.headers.get("authorization") == value
    assert in_files(str(airlock.home)) == set()

    # It is nothing to another tenant.
    refusal(server.api.delete(f"{REFERENCES}/{reference}"), 404, "not_found")
    theirs = server.wait(server.api.post("/v1/sandboxes", json={"network_policy": document}))
    assert "is not set" in theirs["terminal_error"]

    airlock.cli("secret", "ungrant", PREFIX, "--tenant", "acme", check=True)
    assert status_of(server, client, sandbox, URL) == 403
    denials = f"{sandbox}/audit?verdict=deny"
    wait_until(lambda: "airlock secret grant" in client.get(denials).text)
    grant(airlock, PREFIX, "--login", "reader")
    assert status_of(server, client, sandbox, URL) == 200
    aws.secrets.clear()
    airlock.secret("reader", aws.login, "--logins")  # drops what it fetched
    assert status_of(server, client, sandbox, URL) == 503

    held = refusal(client.delete(f"{REFERENCES}/{reference}"), 412, "failed_precondition")
    assert sandbox.rpartition("/")[2] in held
    assert server.wait(set_policy(client, sandbox, policy(API)), client)["state"] == "succeeded"
    assert client.delete(f"{REFERENCES}/{reference}").status_code == 204
    refusal(client.delete(f"{REFERENCES}/{reference}"), 404, "not_found")


def test_a_request_id_is_answered_alike_and_a_bad_request_makes_nothing(airlock, aws, serve):
    airlock.cli("tenant", "set", "acme", "--secrets", "2", check=True)
    server = serve()
    client, arn = key_for(server, "acme"), f"{ARNS}acme/a-AbC123"
    first = good(refer(client, arn))
    refusal(refer(client, f"{ARNS}acme/b-AbC123"), 409, "idempotency_conflict")
    refusal(refer(client, arn, "2", secret="raw"), 422, "invalid_request")
    refusal(refer(client, arn, "2", provider="file"), 422, "invalid_request", "provider")
    refusal(refer(client, arn, ""), 400, "invalid_request", "request_id")
    refusal(refer(client, "acme/a", "2"), 400, "invalid_request", "secret_arn")
    refusal(client.delete(f"{REFERENCES}/7"), 400, "invalid_request")
    for outside in (
        f"{ARNS}acme2/a-AbC123",
        arn.replace("123456789012", "123456789013"),
        arn.replace(aws.REGION, "us-east-1"),
    ):
        assert "under no prefix" in refusal(refer(client, outside, "2"), 403, "forbidden")
    refusal(refer(server.api, arn), 403, "forbidden")
    assert good(refer(client, arn, "2")) != first
    refusal(refer(client, arn, "3"), 429, "quota_exceeded")
    assert good(refer(client, arn)) == first
    listed = good(client.get(SECRETS))["data"]
    assert [secret["source"] for secret in listed] == [f"aws-secrets-manager:{arn}"] * 2


def test_a_tenant_names_no_file_no_command_and_nothing_outside_its_prefixes(airlock, server):
    client, marker = key_for(server, "acme"), airlock.work / "ran"
    base = "hashicorp-vault:https://vault.example.com/v1/secret/data"
    airlock.secret("reader", None, "--logins")
    grant(airlock, f"{base}/acme", "--login", "reader")
    for prefix in ("file:/run/", "command:echo"):
        assert "cannot be granted" in airlock.cli("secret", "grant", prefix).stderr
    assert airlock.cli("secret", "grants", "--tenant", "acme").stdout == f"{base}/acme  reader\n"

    mine = good(client.post(SECRETS, json={"name": "a", "from": f"{base}/acme/a#key"}))
    elsewhere = {"token_url": TokenServer.URL, "client_id": "a", "client_secret": "b"}
    for status, source in [
        (403, {"from": f"file:{marker}"}),
        (403, {"from": f"command:touch {marker}"}),
        (403, {"from": f"{base}/acme2/a"}),
        (403, {"from": f"{base}/acme/a".replace(".com", ".com.example.org")}),
        (403, {"type": "oauth2", "value": json.dumps(elsewhere)}),
        (400, {"from": f"{base}/acme/../other"}),
        (400, {"from": f"{base}/acme/%2e%2e/other"}),
        (422, {"from": f"{base}/acme/a", "login": "reader"}),
    ]:
        assert client.post(SECRETS, json={"name": "b"} | source).status_code == status, source
        assert client.put(f"{SECRETS}/a", json=source).status_code == status, source
    assert good(client.get(SECRETS))["data"] == [mine]

    # Of a command that the operator set for it, it sees only the kind.
    options = ["--tenant", "acme", "--from", f"command:touch {marker}"]
    airlock.cli("secret", "set", "c", *options, check=True)
    assert good(client.get(f"{SECRETS}/c"))["source"] == "command"
    assert not marker.exists()


def test_no_key_is_of_the_tenant_that_holds_the_logins(airlock, server):
    for command in (["key", "create", "app"], ["e2b", "env", "--url", server.url]):
        assert "can have no key" in airlock.cli(*command, "--tenant", "_logins").stderr

    # As one that was made before the name meant anything.
    client, login = key_for(server, "acme"), airlock.secret("reader", None, "--logins")
    with contextlib.closing(sqlite3.connect(airlock.home / "server.db")) as db, db:
        db.execute("INSERT INTO tenants (name) VALUES ('_logins')")
        db.execute("UPDATE api_keys SET tenant = '_logins' WHERE tenant = 'acme'")
    refusal(client.get(SECRETS), 403, "forbidden")
    refusal(client.put(f"{SECRETS}/reader", json={"value": "theirs"}), 403, "forbidden")
    assert stored(airlock) == {"reader": login.encode()}


def test_a_tenants_own_grant_is_used_and_replaced(airlock, origins, serve):
    api, tokens = origins.https(API), TokenServer(origins)
    grant(airlock, f"oauth2:https://{tokens.HOST}")
    server = serve()
    client, body = key_for(server, "acme"), {"type": "oauth2", "value": tokens.document()}
    made = good(client.post(SECRETS, json={"name": "token", "hosts": [API]} | body))
    assert made["source"] == f"oauth2:{tokens.URL}"
    # Under a reference's name, only the very same source counts as a repeat.
    good(client.post(SECRETS, json={"name": "ref-a"} | body))
    other = body | {"name": "ref-a", "value": tokens.document(refreshing=True)}
    refusal(client.post(SECRETS, json=other), 409, "conflict")
    sandbox = create(server, client, network_policy=credentialed(API))
    assert status_of(server, client, sandbox, URL) == 200
    body["value"] = tokens.document(refreshing=True)
    assert good(client.put(f"{SECRETS}/token", json=body)) == made
    assert status_of(server, client, sandbox, URL) == 200
    assert tokens.form["grant_type"] == "refresh_token"
    assert [token_in(request) for request in api.requests] == tokens.issued
