"""Address, SNI, Host, :authority and absolute URI must name one host."""

import contextlib
from functools import partial

import pytest

from support import clients
from support.clients import (
    CutShort,
    Http1,
    Http2,
    client_hello,
    each_tls_way,
    each_way,
    refusal,
    refused,
)
from support.policies import credential, credentialed, policy
from support.sandbox import GuestError
from support.scene import API, OTHER

# From a documentation range, and always routed to a server of the test's.
ADDRESS = "203.0.113.7"


@pytest.fixture
def two_hosts(scene, airlock, origins):
    """Both allowed, each with a secret, over TLS and without. `reached()` lists their requests."""
    airlock.secret("other")
    servers = [start(host) for host in (API, OTHER) for start in (origins.https, origins.http)]
    rules = [credential(API), credential(OTHER, "other", rule_id="other")]
    s = scene(upstream=None, policy=policy(API, OTHER, rules=rules))
    s.reached = lambda: [request for server in servers for request in server.requests]
    return s


def client_on(sock, way, sni, host):
    sock.start_tls(sni, ["h2" if way == "http2" else "http/1.1"], verify=False)
    return (Http2 if way == "http2" else Http1)(sock, host)


@each_way
def test_the_host_field_must_agree(two_hosts, way):
    for host in (OTHER, f"{API}:8443", f"sub.{API}", ADDRESS):
        refusal(two_hosts.connect(way).get(host=host))
    assert not two_hosts.reached()


@each_way
def test_the_host_field_must_agree_on_later_requests_too(two_hosts, way):
    client = two_hosts.connect(way)
    assert client.get().status == 200
    refusal(client.get(host=OTHER))
    assert len(two_hosts.reached()) == 1


@each_tls_way
@pytest.mark.parametrize(
    ("sni", "host"), [(OTHER, API), (OTHER, OTHER), (None, API), (None, OTHER)]
)
def test_sni_must_agree_with_the_address(two_hosts, way, sni, host):
    sock = two_hosts.sandbox.connect(API, 443)
    assert refused(lambda: client_on(sock, way, sni, host).get(), 403)
    assert two_hosts.audit(verdict="deny")
    assert not two_hosts.reached()


@pytest.mark.parametrize(("way", "scheme"), [("http1", "https"), ("plain", "http")])
def test_an_absolute_uri_must_agree(two_hosts, way, scheme):
    for uri, host in [(OTHER, API), (API, OTHER), (OTHER, OTHER), (f"{API}:8443", API)]:
        refusal(two_hosts.connect(way).get(f"{scheme}://{uri}/", host=host))
    for uri in (f"{API}@{OTHER}", f"{OTHER}#@{API}", f"{OTHER}\\@{API}", f"{OTHER}?{API}"):
        assert two_hosts.connect(way).get(f"{scheme}://{uri}/").status in (400, 403), uri
    assert not two_hosts.reached()

    assert two_hosts.connect(way).get(f"{scheme}://{API}/path?query").status == 200
    assert [request.target for request in two_hosts.reached()] == ["/path?query"]


def test_authority_and_host_must_agree(two_hosts):
    for authority, host in [(API, OTHER), (OTHER, API)]:
        client = two_hosts.connect("http2")
        assert refused(partial(client.get, "/", {"host": host}, host=authority), 400, 403)
    assert not two_hosts.reached()


@pytest.mark.parametrize("way", ["http1", "plain"])
def test_there_must_be_exactly_one_host_field(two_hosts, way):
    for hosts in ([], [""], [API, API], [API, OTHER], [OTHER, API], [f"{API}, {OTHER}"]):
        fields = "".join(f"Host: {host}\r\n" for host in hosts)
        response = two_hosts.connect(way).raw(f"GET / HTTP/1.1\r\n{fields}\r\n".encode())
        assert response.status in (400, 403), hosts
    assert not two_hosts.reached()


@each_way
def test_a_host_with_a_control_character_is_refused(two_hosts, way):
    for host in (f"{API}\0", f"{API}\0.{OTHER}", f"{API}\n", f"{API}\r.{OTHER}", f"{API}%00"):
        client = two_hosts.connect(way)
        assert refused(partial(client.get, host=host), 400, 403), repr(host)
    assert not two_hosts.reached()


@pytest.mark.parametrize("character", [b"\0", b"\n", b"\r"])
def test_sni_with_a_control_character_is_refused(scene, origins, character):
    server = origins.tcp(API, 443, lambda sock: sock.recv(1))
    s = scene(upstream=None, policy=policy(API, intercept=False))
    sock = s.sandbox.connect(API, 443)
    hello = client_hello(f"{API}-x").replace(f"{API}-".encode(), API.encode() + character)
    sock.sendall(hello)
    assert not sock.read().startswith(b"\x16"), "a handshake began"
    assert not server.connections


@each_way
def test_case_and_a_trailing_dot_change_no_verdict(scene, origins, way):
    denied = origins.serve(OTHER, way)
    rules = policy("*.example.com", deny=[OTHER], rules=[credential(API)])
    s = scene(upstream=way, policy=rules)
    port = 80 if way == "plain" else 443

    def get(name):
        sock = s.sandbox.connect(name, port)
        client = Http1(sock, name) if way == "plain" else client_on(sock, way, name, name)
        return client.get(host=f"{name}:{port}")

    for spell in (str.upper, str.title, "{}.".format):
        assert get(spell(API)).body == b"ok"
        assert s.origin.last.headers.get("authorization") == (None if way == "plain" else s.bearer)
        refusal(get(spell(OTHER)))
    assert not denied.connections


@pytest.mark.each_user
@pytest.mark.parametrize("rules", [None, policy()], ids=["no policy", "empty policy"])
def test_an_empty_policy_denies_everything(airlock, origins, resolver, rules):
    servers = [origins.https(API), origins.http(API), origins.http(ADDRESS)]
    sandbox = airlock.start(policy=rules)
    for way in clients.WAYS:
        assert refusal(clients.connect(sandbox, API, way).get())["host"] == API
    refusal(clients.connect(sandbox, ADDRESS, "plain").get())
    assert not any(server.connections for server in servers)
    assert not resolver.queries


@each_tls_way
def test_a_bare_address_never_gets_a_credential(scene, origins, ca, way):
    impostor = origins.https(ADDRESS, tls=ca.server_context(API, ADDRESS))
    s = scene(policy=credentialed(API, ADDRESS))
    for sni, host in [(API, API), (None, API), (None, ADDRESS)]:
        with contextlib.suppress(CutShort, GuestError):
            client_on(s.sandbox.connect(ADDRESS, 443), way, sni, host).get()
    assert impostor.requests, "the address is allowed, so its own name should be served"
    assert s.token not in str(impostor.requests + s.origin.requests)


@each_way
@pytest.mark.parametrize("intercept", [True, False], ids=["intercepted", "relayed"])
def test_a_denied_name_is_denied_on_a_bare_address(scene, origins, way, intercept):
    server = origins.serve(ADDRESS, way)
    s = scene(policy=policy(default="allow", deny=[OTHER], intercept=intercept))
    sock = s.sandbox.connect(ADDRESS, 80 if way == "plain" else 443)
    if way == "plain":
        refusal(Http1(sock, OTHER).get())
    else:
        assert refused(lambda: client_on(sock, way, OTHER, OTHER).get(), 403)
    assert s.audit(verdict="deny")
    assert not server.requests
