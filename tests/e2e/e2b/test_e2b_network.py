"""E2B's network options, header rules and secrets, as our policy and vault carry them out."""

import ipaddress
import json
import uuid

from support import canary, wait_until
from support.policies import policy

EVERYTHING = ["0.0.0.0/0"]


def native(box):
    return f"sbx_{uuid.UUID(box['sandboxID'])}"


def rules(host="api.example.com", **headers):
    return {host: [{"transform": {"headers": headers}}]}


def status(e2b, box, url):
    curl = ("curl", "-so/dev/null", "-w%{http_code}", url)
    return e2b.server.run(native(box), *curl).stdout


def policy_of(e2b, box):
    return e2b.server.api.get(f"/v1/sandboxes/{native(box)}/network-policy").json()


def test_the_sdk_gets_credentials_that_the_sandbox_never_holds(origins, serve_e2b, airlock):
    api = origins.https("api.example.com")
    e2b, named, rotated, outright = serve_e2b(), canary(), canary(), canary()
    seen = e2b.python(
        "new",
        """
        import sys
        from e2b import ALL_TRAFFIC, Sandbox, Secret

        named, rotated, outright = sys.argv[1:]
        made = Secret.create("Api-Key", named, metadata={"for": "tests"})
        assert (made.name, made.version) == ("api-key", 1)
        headers = {"Authorization": f"Bearer {Secret.fill('Api-Key')}", "X-Key": outright}
        box = Sandbox.create(network={
            "allow_out": ["api.example.com"],
            "deny_out": [ALL_TRAFFIC],
            "rules": {"api.example.com": [{"transform": {"headers": headers}}]},
        })
        call = "curl -sf -H 'X-Key: mine' https://api.example.com && env"
        print(box.commands.run(call).stdout, box.get_info())
        assert Secret.update(made.secret_id, rotated).version == 2
        (fork,) = box.fork()
        box.kill()
        print(fork.commands.run(call).stdout)
        (listed,) = Secret.list().next_items()
        assert listed == Secret.get_info("api-key") and listed.metadata == {"for": "tests"}
        assert Secret.destroy("api-key") and not Secret.exists("api-key")
        fork.kill()
        """,
        named,
        rotated,
        outright,
    )
    sent = [(r.headers.get("authorization"), r.headers.get("x-key")) for r in api.requests]
    assert sent == [(f"Bearer {named}", outright), (f"Bearer {rotated}", outright)]
    files = [path for path in airlock.home.rglob("*") if path.is_file()]
    kept = b"".join(path.read_bytes() for path in [*files, e2b.server.process.log])
    for secret in (named, rotated, outright):
        assert secret not in seen
        assert secret.encode() not in kept
    wait_until(lambda: not e2b.server.api.get("/v1/secrets").json()["data"], "the sweep")


def test_an_update_replaces_the_rules(origins, serve_e2b):
    api = origins.https("api.example.com")
    origins.https("other.example.com")
    e2b, first, second = serve_e2b(), canary(), canary()
    network = {"allowOut": ["api.example.com"], "denyOut": EVERYTHING, "allowPublicTraffic": False}
    box = e2b.create(network=network | {"rules": rules(authorization=f"Bearer {first}")})
    one = f"/sandboxes/{box['sandboxID']}"

    def reached():
        return [status(e2b, box, f"https://{h}.example.com") == "200" for h in ("api", "other")]

    def secrets():
        return e2b.server.api.get("/v1/secrets").json()["data"]

    assert reached() == [True, False]
    assert api.last.headers.get("authorization") == f"Bearer {first}"

    missing = e2b.api.put(f"{one}/network", json={"rules": rules(a="${e2b.secrets.none}")})
    assert "secret none is not set" in missing.json()["message"]
    assert reached() == [True, False]

    assert e2b.api.put(f"{one}/network", json={"rules": rules(x=second)}).status_code == 204
    shown = e2b.api.get(one).json()["network"]
    assert shown == {"allowPublicTraffic": False, "rules": rules(x="[hidden]")}
    wait_until(lambda: len(secrets()) == 1, "the first value to go")
    assert secrets()[0]["hosts"] == ["api.example.com"]
    assert reached() == [True, True]
    assert (api.last.headers.get("x"), api.last.headers.get("authorization")) == (second, None)

    assert e2b.api.put(f"{one}/network", json={"allow_internet_access": False}).status_code == 204
    assert status(e2b, box, "https://api.example.com") == "000"  # broken off, not answered
    assert status(e2b, box, "http://other.example.com") == "000"
    denials = e2b.api.get(f"/v2{one}/logs?level=warn").json()["logs"]
    assert any("other.example.com" in entry["message"] for entry in denials)


def test_an_allow_wins_over_a_deny(e2b):
    network = {"allowOut": ["192.0.2.77", "198.51.100.0/24"], "denyOut": ["192.0.2.0/24"]}
    egress = policy_of(e2b, e2b.create(network=network))["egress"]
    denied = {ip for entry in egress["deny"] for ip in ipaddress.ip_network(entry["cidr"])}
    expected = set(ipaddress.ip_network("192.0.2.0/24")) - {ipaddress.ip_address("192.0.2.77")}
    assert (egress["default_action"], denied) == ("allow", expected)

    egress = policy_of(e2b, e2b.create(network=network, allow_internet_access=False))["egress"]
    allowed = [{"cidr": "192.0.2.77/32"}, {"cidr": "198.51.100.0/24"}]
    assert egress == {"default_action": "deny", "allow": allowed, "deny": [], "refusal": "reset"}


def test_a_key_or_metadata_may_give_the_policy(e2b):
    whole = json.dumps(policy({"domain": "a.example.com", "methods": ["GET"]}))
    box = e2b.create(metadata={"network.policy": whole})
    assert policy_of(e2b, box)["egress"] == json.loads(whole)["egress"]

    narrow = e2b.client({"x-api-key": e2b.server.new_key("narrow", "--allow", "a.example.com")})

    def create(**body):
        return narrow.post("/sandboxes", json={"templateID": "base", "timeout": 300} | body)

    box = create(allow_internet_access=True).json()
    assert policy_of(e2b, box)["egress"]["default_action"] == "deny"
    assert create(network={"allowOut": ["a.example.com"], "denyOut": EVERYTHING}).is_success
    wider = {"allowOut": ["b.example.com"], "denyOut": EVERYTHING}
    assert create(network=wider).status_code == 403
    assert narrow.put(f"/sandboxes/{box['sandboxID']}/network", json=wider).status_code == 403


def test_a_deny_or_a_header_does_not_open_what_the_keys_default_closes(e2b):
    key = e2b.server.new_key("free", "--allow", "a.example.com", "--defaults-only")
    free = e2b.client({"x-api-key": key})

    def create(network):
        return free.post("/v2/sandboxes", json={"templateID": "base", "network": network})

    box = create({"allowOut": ["b.example.com"], "denyOut": EVERYTHING}).json()
    for network in {"denyOut": ["192.0.2.1"]}, {"allowOut": ["192.0.2.1"]}, {"rules": rules(a="b")}:
        update = free.put(f"/sandboxes/{box['sandboxID']}/network", json=network)
        for response in create(network), update:
            assert "the whole internet" in response.json()["message"]
    assert policy_of(e2b, box)["egress"]["default_action"] == "deny"


def test_rules_that_cannot_be_kept_are_refused_without_their_values(e2b):
    secret = canary()
    for network, cause in [
        ({"allowOut": ["example.com"]}, "ALL_TRAFFIC"),
        ({"denyOut": ["example.com"]}, "denyOut[0]"),
        ({"allowOut": ["not a name"], "denyOut": EVERYTHING}, "allow[0]"),
        ({"rules": rules("*.example.com", a=secret)}, "one exact host"),
        ({"rules": rules("example.com:8443", a=secret)}, "one exact name"),
        ({"rules": rules(a=secret + "${e2b.identity.tokens.a}")}, "identity token"),
        ({"rules": rules(a="${e2b.secrets.a}" + secret + "${e2b.secrets.b}")}, "no second"),
        ({"rules": rules(a=f"{secret}\r\nb: c")}, "line end"),
        ({"rules": rules(host_="x") | {"b.example.com": [{"drop": True}]}}, "rules.drop"),
        ({"rules": {"example.com": [{"transform": {"headers": {"Host": secret}}}]}}, "host"),
        ({"rules": rules(a="${e2b.secrets.none}")}, "secret none is not set"),
    ]:
        response = e2b.api.post("/sandboxes", json={"templateID": "base", "network": network})
        assert response.is_client_error, network
        assert cause in response.json()["message"]
        assert secret not in response.text
    wait_until(lambda: not e2b.server.api.get("/v1/sandboxes").json()["data"], "none to be left")
