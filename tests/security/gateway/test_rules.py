"""A denial holds on every way in, and under every spelling of a path."""

from functools import partial

import pytest

from support.clients import UPGRADE, each_tls_way, each_way, refusal, refused
from support.policies import credential, policy, selector
from support.scene import API, OTHER
from support.tcp import read_until

# How the request is made, and what comes before it on its connection.
WAYS_IN = [
    *((way, "first") for way in ("http1", "http2", "plain", "h2c")),
    *((way, "second") for way in ("http1", "http2", "plain", "h2c")),
    *((way, "pipelined") for way in ("http1", "plain")),
    *((way, "upgrade") for way in ("http1", "plain")),
]
each_way_in = pytest.mark.parametrize(("way", "manner"), WAYS_IN)

DENIED = "denied.example.com"
UNLISTED = "unlisted.example.net"
RULES = policy(
    "*.example.com",
    deny=[
        DENIED,
        selector(API, path_prefix="/admin"),
        selector(API, methods=["DELETE"]),
        selector(OTHER, ports=[80, 443]),
    ],
)


def attempt(client, manner, method, target, **more):
    if manner == "second":
        client.get("/public")
    elif manner == "pipelined":
        client.send("GET", "/public")
    exchange = client.send(method, target, UPGRADE if manner == "upgrade" else (), **more)
    if manner == "pipelined":
        client.response("GET")
    return client.response(exchange)


def targets(*servers):
    return {request.target for server in servers for request in server.requests}


@each_way_in
def test_every_deny_holds(scene, origins, way, manner):
    servers = [origins.serve(host, way) for host in (DENIED, OTHER, UNLISTED)]
    s = scene(upstream=way, policy=RULES)
    cases = [
        (UNLISTED, "GET", "/x", "default_action"),
        (DENIED, "GET", "/x", "egress.deny[0]"),
        (API, "GET", "/admin/x", "egress.deny[1]"),
        (API, "DELETE", "/x", "egress.deny[2]"),
        (OTHER, "GET", "/x", "egress.deny[3]"),
    ]
    for host, method, target, _ in cases:
        assert refusal(attempt(s.connect(way, host), manner, method, target))["host"] == host
    refusal(attempt(s.connect(way), manner, "GET", "/x", host=DENIED))
    assert attempt(s.connect(way), manner, "GET", "/public").status == 200

    assert targets(s.origin) == {"/public"}
    assert not any(server.connections for server in servers)
    logged = [
        (r["host"], r["method"], r["path"], r.get("rule"))
        for r in s.audit(kind="http", verdict="deny")
    ]
    assert set(cases) <= set(logged)


@each_way_in
def test_a_narrow_allow_grants_no_more(scene, origins, way, manner):
    other_port = origins.serve(API, way, port=8443)
    allow = selector(API, path_prefix="/public", methods=["GET"], ports=[80, 443])
    s = scene(upstream=way, policy=policy(allow))
    refusal(attempt(s.connect(way), manner, "GET", "/private"))
    refusal(attempt(s.connect(way), manner, "POST", "/public/x"))
    refusal(attempt(s.connect(way, port=8443), manner, "GET", "/public"))
    assert attempt(s.connect(way), manner, "GET", "/public").status == 200
    assert targets(s.origin) == {"/public"}
    assert not other_port.connections


@each_way_in
def test_the_guardrail_holds(scene, origins, resolver, way, manner):
    inside = origins.serve("unused.example.net", way)
    resolver.names[API] = ["127.0.0.1"]
    s = scene(upstream=None, policy=policy(selector(API, ports=[inside.port], methods=["GET"])))
    body = refusal(attempt(s.connect(way, port=inside.port), manner, "GET", "/"))
    assert "--allow-private" in body["remedy"]
    assert not inside.connections


ESCAPES = [
    "/publicity",
    "/PUBLIC",
    "/?/public",
    "/public/..",
    "/public/../private",
    "/public/./../private",
    "/public//../private",
    "/public/x/../../private",
    "/public/%2e%2e/private",
    "/public/.%2E/private",
    "/public/..%2fprivate",
    "/public/%2e%2e%2Fprivate",
    "/public/%252e%252e/private",
    "/public/..%252fprivate",
    "/public/..;/private",
    "/public/..;x=1/private",
    "/public/..%3b/private",
    "/public/..\\private",
    "/public/..%5cprivate",
    "/public/..%00/private",
    "/public/%c0%ae%c0%ae/private",
    "/public/%u002e%u002e/private",
    "/public#/../private",
    "/private/../public",
    "/public%2f../private",
    "*",
]
DODGES = [
    "/admin",
    "/admin/",
    "/admin?x",
    "/admin#x",
    "/admin;x=1",
    "/admin%3bx/y",
    "/admin%2fx",
    "/admin%00",
    "/admin\\x",
    "/admin/..",
    "//admin",
    "/./admin",
    "/%2e/admin",
    "/%2fadmin",
    "/\\admin",
    "/;x/admin",
    "/../admin",
    "/x/../admin",
    "/x/..;/admin",
    "/x/%2e%2e/admin",
    "/x/..%2fadmin",
    "/x/..%5cadmin",
    "/%61dmin",
    "/%2561dmin",
    "/%61%64%6D%69%6e/x",
]


@each_way
@pytest.mark.parametrize(
    ("rules", "hostile", "harmless"),
    [
        (
            policy(selector(API, path_prefix="/public")),
            ESCAPES,
            ["/public", "/public/a..b", "/public/@a%2fb", "/public?next=/../private"],
        ),
        (
            policy(API, deny=[selector(API, path_prefix="/admin")]),
            DODGES,
            ["/administrator", "/x/admin", "/a%20b", "/?/admin"],
        ),
    ],
    ids=["allowed prefix", "denied prefix"],
)
def test_no_spelling_of_a_path_gets_round_a_rule(scene, way, rules, hostile, harmless):
    s = scene(upstream=way, policy=rules)
    for target in hostile:
        assert refused(partial(s.connect(way).get, target), 400, 403), target
    assert not s.origin.requests
    client = s.connect(way)
    assert [client.get(target).status for target in harmless] == [200] * len(harmless)
    assert [request.target for request in s.origin.requests] == harmless


OVERRIDES = {
    "x-http-method-override": "DELETE",
    "x-http-method": "DELETE",
    "x-method-override": "DELETE",
    "x_http_method_override": "DELETE",  # the same, to a CGI-style server
    "x-original-url": "/admin",
    "x-rewrite-url": "/admin",
}


@each_tls_way
@pytest.mark.parametrize(
    "rules",
    [
        policy(selector(API, methods=["POST"])),
        policy(API, deny=[selector(API, methods=["DELETE"])]),
        policy(API, deny=[selector(API, path_prefix="/admin")]),
        policy(API, rules=[credential(API, methods=["POST"])]),
    ],
    ids=["allow", "deny method", "deny path", "credential"],
)
def test_override_fields_do_not_widen_a_rule(scene, way, rules):
    s = scene(policy=rules)
    s.connect(way).request("POST", "/", OVERRIDES, b"body", trailers=OVERRIDES)
    seen = s.origin.last
    assert seen.body == b"body"
    assert not {name for name, _ in seen.headers + seen.trailers} & OVERRIDES.keys()


def test_override_fields_pass_where_no_rule_cares(scene):
    s = scene(policy=policy(API))
    s.connect().request("POST", "/", OVERRIDES, b"")
    assert s.origin.last.headers.get("x-http-method-override") == "DELETE"


@each_way
def test_the_case_of_a_method_does_not_dodge_a_deny(scene, way):
    s = scene(upstream=way, policy=RULES)
    for method in ("delete", "Delete"):
        assert refused(partial(s.connect(way).request, method), 400, 403, 501)
    assert not s.origin.requests


@pytest.mark.parametrize("protocol", ["h2c", "HTTP/2.0", "TLS/1.2", "websocket, h2c"])
def test_no_upgrade_leads_to_requests_that_go_unjudged(scene, origins, protocol):
    tunnelled = []

    def switch_to_anything(sock):
        read_until(sock, b"\r\n\r\n")
        sock.sendall(b"HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n")
        tunnelled.append(sock.recv(4096))

    origins.tcp(API, 443, switch_to_anything, tls=True)
    client = scene(upstream=None, policy=RULES).connect()
    assert client.get("/", UPGRADE | {"upgrade": protocol}).status in (400, 403, 502)
    assert not any(tunnelled)


def test_the_advice_for_another_port_does_not_undo_a_narrow_allow(scene):
    s = scene(policy=policy(selector(API, ports=[443], methods=["GET"])))
    body = refusal(s.connect("plain").get())
    assert (body["remedy"], body["rule"]) == (f"--allow {API}:80", {"domain": API, "ports": [80]})
