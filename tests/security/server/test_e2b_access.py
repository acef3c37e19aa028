"""Who may call E2B's routes, and that a sandbox's page never reaches the API."""

import base64
import hashlib
import uuid

from support import wait_until

RPC = "/process.Process/List"


def test_another_tenant_and_a_stranger_get_nothing(e2b):
    box = e2b.create()
    one = f"/sandboxes/{box['sandboxID']}"
    snapshot = e2b.api.post(f"{one}/snapshots", json={"name": "mine"}).json()["snapshotID"]
    secret = e2b.api.post("/secrets", json={"name": "key", "value": "canary"}).json()["secretID"]
    other = e2b.client({"x-api-key": e2b.server.new_key("other", "--tenant", "other")})
    stranger = e2b.client({"x-access-token": box["envdAccessToken"]})
    page = e2b.client({"x-api-key": e2b.server.key, "origin": "http://example.com"})

    for method, path, body in [
        *(("GET", path, None) for path in (one, f"{one}/metrics", f"{one}/logs", f"/v2{one}/logs")),
        *(("POST", f"{one}/{verb}", {}) for verb in ("pause", "connect", "fork", "snapshots")),
        ("POST", f"/v2{one}/connect", {}),
        ("POST", f"{one}/timeout", {"timeout": 1}),
        ("PUT", f"{one}/network", {}),
        ("DELETE", one, None),
        ("POST", "/sandboxes", {"templateID": snapshot}),
        ("POST", "/sandboxes", {"templateID": "mine"}),
        ("DELETE", f"/templates/{snapshot}", None),
        ("GET", f"/secrets/{secret}", None),
        ("POST", "/secrets/key", {"value": "x"}),
        ("DELETE", f"/secrets/{secret}", None),
    ]:
        answers = [who.request(method, path, json=body) for who in (other, stranger, page)]
        assert [a.json()["code"] for a in answers] == [404, 401, 403], (method, path)
    for path in ("/sandboxes", "/v2/sandboxes", "/snapshots", "/snapshots?name=mine", "/secrets"):
        assert other.get(path).json() == []
        assert len(e2b.api.get(path).json()) == 1

    # A key gets no token for a sandbox that has more than its ceiling.
    narrow = e2b.client({"x-api-key": e2b.server.new_key("narrow", "--allow", "example.com")})
    assert narrow.get(one).status_code == narrow.post(f"{one}/connect").status_code == 403
    assert box["envdAccessToken"] not in narrow.get("/v2/sandboxes").text


def test_a_key_gains_nothing_by_a_replay_or_a_snapshots_name(e2b):
    once = {"json": {"templateID": "base", "timeout": 300}, "headers": {"idempotency-key": "once"}}
    box = e2b.api.post("/sandboxes", **once).json()
    one = f"/sandboxes/{box['sandboxID']}"
    assert e2b.api.post(f"{one}/fork", headers=once["headers"]).status_code == 201
    narrow = e2b.client({"x-api-key": e2b.server.new_key("narrow", "--allow", "example.com")})
    assert narrow.post("/sandboxes", **once).json()["envdAccessToken"] != box["envdAccessToken"]
    assert narrow.post(f"{one}/fork", headers=once["headers"]).status_code == 403

    golden = e2b.api.post(f"{one}/snapshots", json={"name": "golden"}).json()
    held = e2b.client({"x-api-key": e2b.server.new_key("held", "--template", "golden")})
    own = held.post("/v2/sandboxes", json={"templateID": "golden"}).json()["sandboxID"]
    assert held.post(f"/sandboxes/{own}/snapshots", json={"name": "golden"}).status_code == 403
    assert held.post(f"/sandboxes/{own}/snapshots").status_code == 201
    assert e2b.api.get("/snapshots?name=golden").json() == [golden]


def test_envd_wants_the_token_of_that_sandbox(e2b):
    box, other, anyone = e2b.create(secure=False), e2b.create(), e2b.client({})
    name, token = box["sandboxID"], box["envdAccessToken"]
    for aim in ({"e2b-sandbox-id": name}, {"host": f"49983-{name}.{box['domain']}"}):
        for offered, expected in ((token, 200), (other["envdAccessToken"], 401), ("", 401)):
            response = anyone.post(RPC, json={}, headers=aim | {"x-access-token": offered})
            assert response.status_code == expected
        assert response.json()["code"] == "unauthenticated"
    assert anyone.post(RPC, json={}, headers={"x-access-token": token}).status_code == 200
    assert anyone.post(RPC, json={}, headers={"x-access-token": "0" * 64}).status_code == 502
    assert anyone.post(RPC, json={}).status_code == 401

    def read(signed, **query):
        digest = base64.b64encode(hashlib.sha256(signed.encode()).digest()).decode()
        query |= {"path": "/etc/passwd", "signature": "v1_" + digest.rstrip("=")}
        return anyone.get("/files", params=query).status_code

    assert read(f"/etc/passwd:read::{token}") == 200
    assert read(f"/etc/passwd:read::{token}:9999999999", signature_expiration=9999999999) == 200
    assert read(f"/etc/passwd:read::{token}:1", signature_expiration=1) == 401
    assert read(f"/etc/passwd:read::{token}:1") == 401
    assert read(f"/etc/passwd:write::{token}") == 401
    assert read(f"/etc/group:read::{token}") == 401
    assert read(f"/etc/passwd:read::{token}", username="root") == 401

    # A sandbox of our own API has no port URLs.
    ours = uuid.UUID(e2b.server.create().removeprefix("sbx_")).hex
    assert "was not found" in anyone.get("/", headers={"host": f"80-{ours}.localhost"}).text


def test_a_sandboxs_name_leads_only_into_it(serve_e2b):
    e2b = serve_e2b("--no-auth")
    box, anyone = e2b.create(network={"allowPublicTraffic": False}), e2b.client({})
    name, ticket = box["sandboxID"], {"e2b-traffic-access-token": box["trafficAccessToken"]}
    serve = "setsid -f python3 -m http.server -b 127.0.0.1 8000 >/dev/null 2>&1"
    e2b.server.run(f"sbx_{uuid.UUID(name)}", "sh", "-c", serve)

    def at(port, path, headers=ticket, domain=box["domain"]):
        return anyone.get(path, headers=headers | {"host": f"{port}-{name}.{domain}"})

    wait_until(lambda: at(8000, "/").is_success, "the guest's server")
    for path in ("/v1/sandboxes", "/api/v1/sandboxes", "/v2/sandboxes", "/healthz"):
        assert anyone.get(path).is_success
        assert "SimpleHTTP" in at(8000, path).headers["server"]
        assert at(49983, path).status_code == 404
        origin = {"origin": f"http://8000-{name}.{box['domain']}"}
        assert path == "/healthz" or anyone.get(path, headers=origin).status_code == 403
    assert at(8000, "/", {}).status_code == 403
    assert at(8000, "/", {"e2b-traffic-access-token": "0" * 64}).status_code == 403
    assert at(8000, "/", domain="rebound.example.com").status_code == 403
    for path in ("/execute", "/contexts/%2e%2e/execute"):
        assert at(49999, path).status_code == 401

    # Without its name, its pages would have the API's origin.
    user = (f"8000-{name}.sandbox.localhost", "")
    assert anyone.get("/", headers=ticket, auth=user).is_success
    browser = ticket | {"sec-fetch-site": "none"}
    assert anyone.get("/", headers=browser, auth=user).status_code == 403
    assert at(8000, "/", browser).is_success
