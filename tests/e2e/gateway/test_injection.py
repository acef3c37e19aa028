"""Which requests get a credential, and in what form."""

import base64
import json

import pytest

from support.clients import CURL_FLAGS, each_pairing, each_tls_way, refusal
from support.messages import Response
from support.policies import METHODS, credential, credentialed, policy, selector
from support.scene import API, OTHER, URL

PLACEHOLDER = "sk_airlock_placeholder"


@pytest.mark.each_user
def test_curl_gets_the_credential_and_the_log_says_so(scene):
    s = scene(lambda _: Response(b"created", 201))
    assert s.curl("-d", "12345", f"{URL}/v1/items?private=query").stdout == "created"
    assert s.origin.last.headers.get("authorization") == s.bearer

    (record,) = s.audit(kind="http")
    expected = {"host": API, "port": 443, "method": "POST", "path": "/v1/items", "status": 201}
    expected |= {"verdict": "allow", "credential_rule": "api", "secret": "token"}
    expected |= {"rule": "egress.allow[0]", "bytes_sent": 5, "bytes_received": 7}
    assert {key: record.get(key) for key in expected} == expected
    assert s.token not in str(s.audit())
    assert "private=query" not in str(s.audit())


@each_tls_way
def test_the_host_must_be_exact(scene, origins, way):
    near = [f"sub.{API}", f"x{API}", "example.com", f"{API}.example.net", OTHER]
    servers = {host: origins.https(host) for host in near}
    s = scene(policy=credentialed(API, *near))
    s.connect(way).get()
    assert s.origin.last.headers.get("authorization") == s.bearer
    for host, server in servers.items():
        assert s.connect(way, host).get().status == 200
        assert s.token not in str(server.last), host


@each_tls_way
@pytest.mark.parametrize("bound", [443, 8443])
def test_the_port_must_be_exact(scene, origins, way, bound):
    servers = {port: origins.https(API, port=port) for port in (443, 8443)}
    allow = selector(API, ports=list(servers))
    s = scene(upstream=None, policy=policy(allow, rules=[credential(API, port=bound)]))
    for port, server in servers.items():
        assert s.connect(way, port=port).get().status == 200
        assert server.last.headers.get("authorization") == (s.bearer if port == bound else None)


@each_tls_way
def test_the_method_must_be_listed(scene, way):
    listed = ["GET", "DELETE"]
    s = scene(policy=credentialed(API, methods=listed))
    client = s.connect(way)
    for method in [*METHODS, "PROPFIND"]:
        assert client.request(method).status == 200
        assert s.origin.last.method == method
        assert s.origin.last.headers.get("authorization") == (
            s.bearer if method in listed else None
        )


@each_tls_way
@pytest.mark.parametrize(
    ("prefix", "inside", "outside"),
    [
        (
            "/v1",
            ["/v1", "/v1/", "/v1/x/y", "/v1?a=/../b", "/v1/@scope%2fname", "/v1/a%20b"],
            ["/", "/v10", "/V1", "/v", "/x/v1", "/?/v1", "/v1/../x", "/v1/%2e%2e/x", "/v1/..%2fx"],
        ),
        ("/v1/", ["/v1/", "/v1/x"], ["/v1", "/v1x/", "/v1?/"]),
    ],
    ids=["segment", "folder"],
)
def test_the_path_matches_by_segment_and_is_not_rewritten(scene, way, prefix, inside, outside):
    s = scene(policy=credentialed(API, path_prefix=prefix))
    client = s.connect(way)
    for target in inside + outside:
        assert client.get(target).status == 200, target
        assert s.origin.last.target == target
        expected = s.bearer if target in inside else None
        assert s.origin.last.headers.get("authorization") == expected, target


def test_each_form_of_binding(scene, airlock):
    key = airlock.secret("key")
    bindings = {
        "whole": ("token", {"header_name": "X-Whole"}),
        "format": ("key", {"header_name": "x-format", "format": "a={secret}; v=1"}),
        "basic": ("token", {"header_name": "authorization", "basic_user": "git"}),
    }
    rules = [credential(API, s, rule_id=name, binding=b) for name, (s, b) in bindings.items()]
    s = scene(policy=policy(API, rules=rules))
    s.connect().get()
    sent = s.origin.last.headers
    assert sent.get("x-whole") == s.token
    assert sent.get("x-format") == f"a={key}; v=1"
    assert (
        sent.get("authorization")
        == "Basic " + base64.b64encode(b"git:" + s.token.encode()).decode()
    )


def test_the_earliest_rule_wins_a_header(scene, airlock):
    airlock.secret("later")
    rules = [credential(API), credential(API, "later", rule_id="longer", path_prefix="/v1")]
    s = scene(policy=policy(API, rules=rules))
    s.connect().get("/v1/x")
    assert s.origin.last.headers.get("authorization") == s.bearer


@each_pairing
def test_every_value_from_the_guest_is_replaced(scene, way, upstream):
    s = scene(upstream=upstream, policy=credentialed(API, foreign_credentials="allow"))
    s.connect(way).get("/", [("authorization", "Bearer one"), ("authorization", "Bearer two")])
    assert s.origin.last.headers.all("authorization") == [s.bearer]


@each_pairing
def test_a_placeholder_is_neither_blocked_nor_substituted(scene, way, upstream):
    rules = credentialed(API, placeholder_env=["API_KEY"])
    s = scene(lambda request: Response(request.body), upstream, rules)
    assert s.sandbox.sh('printf %s "$API_KEY"').stdout == PLACEHOLDER

    body = f'{{"text": "set API_KEY={PLACEHOLDER} or {{secret}}"}}\r\n\0'.encode() + b"\xff"
    headers = {"authorization": f"Bearer {PLACEHOLDER}", "x-note": PLACEHOLDER}
    assert (
        s.connect(way).request("POST", f"/{PLACEHOLDER}?q={PLACEHOLDER}", headers, body).body
        == body
    )
    seen = s.origin.last
    assert seen.body == body
    assert seen.target == f"/{PLACEHOLDER}?q={PLACEHOLDER}"
    assert [field for field in seen.headers if s.token in field[1]] == [("authorization", s.bearer)]
    assert seen.headers.get("x-note") == PLACEHOLDER


@each_tls_way
def test_trace_never_carries_a_secret(scene, way):
    s = scene(lambda request: Response(str(request.headers)))
    assert s.token.encode() not in s.connect(way).request("TRACE").body
    assert s.token not in str(s.origin.requests)


@pytest.mark.parametrize(
    ("flag", "version"), [("--http1.1", "1.1"), ("--http2-prior-knowledge", "2")]
)
def test_plain_http_never_carries_a_secret(scene, flag, version):
    rules = [credential(API), credential(API, rule_id="eighty", port=80)]
    s = scene(upstream="plain", policy=policy(API, rules=rules))
    assert s.curl(flag, f"http://{API}/").stdout == "ok"
    assert s.origin.last.version == version
    assert s.token not in str(s.origin.last)


def test_plain_http_on_the_tls_port_never_carries_a_secret(scene, origins):
    origin = origins.http(API, port=443)
    s = scene(upstream=None)
    assert s.connect("plain", port=443).get().status in (200, 400, 403)
    assert s.token not in str(origin.requests)


@each_tls_way
def test_a_removed_secret_is_refused_by_name(scene, airlock, way):
    s = scene()
    airlock.cli("secret", "rm", "token", check=True)
    assert "token" in refusal(s.connect(way).get())["reason"]
    assert not s.origin.requests


@each_tls_way
def test_a_redirect_to_an_unlisted_host_names_it_and_the_missing_rule(scene, origins, way):
    elsewhere = origins.https(OTHER)
    s = scene(lambda _: Response(status=302, headers={"location": f"https://{OTHER}/file"}))
    done = s.curl(CURL_FLAGS[way], "--location", "--write-out", "%{stderr}%{http_code}", URL)
    assert done.stderr == "403"
    body = json.loads(done.stdout)
    assert body["host"] == OTHER
    assert f"--allow {OTHER}" in body["remedy"]
    assert OTHER in json.dumps(body["rule"])
    assert not elsewhere.connections
    assert s.audit(kind="http", host=OTHER, verdict="deny", status=403)
    assert f"--allow {OTHER}" in s.sandbox.stderr


def test_a_redirect_to_an_allowed_host_carries_no_secret(scene, origins):
    elsewhere = origins.https(OTHER)
    redirect = Response(status=307, headers={"location": f"https://{OTHER}/file"})
    s = scene(lambda _: redirect, policy=credentialed(API, OTHER))
    assert s.curl("--location-trusted", URL).stdout == "ok"
    assert s.token not in str(elsewhere.last)


def test_a_401_without_a_credential_names_the_rule_that_nearly_matched(scene):
    rules = credentialed(API, rule_id="only-v1", path_prefix="/v1")
    s = scene(lambda _: Response(status=401), policy=rules)
    assert s.connect().get("/v2").status == 401
    (record,) = s.audit(kind="http")
    assert "only-v1" in record["near_miss"]
    assert "only-v1" in s.sandbox.stderr
