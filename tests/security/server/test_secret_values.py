"""A value that went through the API is nowhere afterwards, but sealed in the vault."""

import json
import ssl

import pytest

from security.canary_search import in_bytes, in_files, in_memory
from support import canary
from support.tenants import good

SECRETS = "/v1/secrets"


@pytest.mark.as_root  # the server's memory is closed to its own user
@pytest.mark.parametrize("way", ["plain", "tls", "h2"])
def test_no_value_is_answered_logged_stored_or_left_in_memory(serve, airlock, ca, way):
    certificate, key = ca.issue("127.0.0.1")
    options = [] if way == "plain" else ["--tls-cert", certificate, "--tls-key", key]
    server = serve(*options, verify=ssl.create_default_context(cafile=ca.path))

    def body(**fields):
        return json.dumps({"name": "a", "value": canary()} | fields)

    requests = [
        ("POST", SECRETS, body()),
        ("POST", SECRETS, body()),
        ("POST", SECRETS, body(name="long", value="x" * 9000 + canary() + "x" * 7000)),
        ("POST", SECRETS, body(name="a b")),
        ("POST", SECRETS, body(name="b", value=[canary()])),
        ("POST", SECRETS, body(name="b", value=canary() + "x" * 20000)),
        ("POST", SECRETS, body(name="b", value=canary() + "x" * 200000)),
        ("POST", SECRETS, body(name="b", hosts=[canary()])),
        ("POST", SECRETS, body(name="b", **{canary(): 1})),
        ("POST", SECRETS, body(name="b")[:-2]),
        ("POST", SECRETS, canary()),
        ("PUT", f"{SECRETS}/a", json.dumps({"value": canary()})),
        ("PUT", f"{SECRETS}/absent", json.dumps({"value": canary()})),
        ("POST", "/v1/credential-references", body()),
        ("POST", "/auth/v1/sessions", json.dumps({"password": canary()})),
        ("GET", SECRETS, None),
        ("GET", f"{SECRETS}/a", None),
    ]
    for bearer in ("wrong", server.key):
        client = server.client(bearer, http2=way == "h2")
        for method, path, content in requests:
            headers = {"Content-Type": "application/json"}
            response = client.request(method, path, content=content, headers=headers)
            assert response.status_code < 500
            assert not in_bytes(response.content)
        assert not in_memory(server.process.pid)
    assert [secret["name"] for secret in good(server.api.get(SECRETS))["data"]] == ["a", "long"]
    assert not in_files(str(airlock.folder))

    # The search does find what the server keeps.
    kept = canary()
    server.create(name=kept)
    assert in_files(str(airlock.home)) == in_memory(server.process.pid) == {kept}
