"""The gateway's side of the conversation with an origin: trust, failure and reuse."""

import socket
import ssl
import threading

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from h2.errors import ErrorCodes
from h2.settings import SettingCodes

from support import PATIENCE, clients, machine, wait_until
from support.ca import Authority
from support.clients import each_pairing, each_upstream, each_way, refusal
from support.http_server import HttpServer
from support.messages import HangUp, ResetStream, Response
from support.policies import credentialed, policy, selector
from support.scene import API, OTHER
from support.tcp import read_until

CLOSING = Response(b"ok", headers={"connection": "close"})


@pytest.mark.parametrize(
    "fault",
    [
        "unknown issuer",
        "forged issuer",
        "other name",
        "expired",
        "partial wildcard",
        "common name",
        "weak key",
    ],
)
def test_an_unverifiable_upstream_gets_nothing(scene, origins, ca, tmp_path, fault):
    contexts = {
        "unknown issuer": lambda: Authority(tmp_path / "ca", "Stranger").server_context(API),
        "forged issuer": lambda: Authority(tmp_path / "ca", ca.name).server_context(API),
        "other name": lambda: ca.server_context(OTHER),
        "expired": lambda: ca.server_context(API, expired=True),
        "partial wildcard": lambda: ca.server_context("a*.example.com"),
        "common name": lambda: ca.server_context(subject=API),
        "weak key": lambda: ca.server_context(API, key=rsa.generate_private_key(65537, 1024)),
    }
    origin = origins.https(API, tls=contexts[fault]())
    s = scene(upstream=None)
    for way in clients.TLS_WAYS:
        body = refusal(s.connect(way).get(), 502)
        assert body["host"] == API
        assert "certificate" in body["reason"]
    assert ("--upstream-ca" in body.get("remedy", "")) == fault.endswith("issuer")
    assert origin.connections and not origin.requests
    assert s.audit(kind="http", verdict="error", status=502)


@pytest.mark.parametrize("trusted", ["root", "intermediate"])
def test_an_rsa_certificate_below_an_intermediate_is_accepted(scene, airlock, origins, ca, trusted):
    issuer = Authority(airlock.work / "ca", "Intermediate", parent=ca)
    origins.https(API, tls=issuer.server_context(API, key=rsa.generate_private_key(65537, 2048)))
    if trusted == "intermediate":
        airlock.options[airlock.options.index(ca.path)] = issuer.path
    assert scene(upstream=None).connect().get().body == b"ok"


def test_a_bare_address_must_bear_the_name_that_is_asked_for(scene, origins, ca):
    address = "203.0.113.7"  # from a documentation range
    origin = origins.https(address, tls=ca.server_context(API))
    s = scene(upstream=None, policy=policy(address))

    def get(name):
        return clients.Http1(s.sandbox.connect(address, 443).start_tls(name), name).get()

    assert get(API).body == b"ok"
    assert "certificate" in refusal(get(address), 502)["reason"]
    assert len(origin.requests) == 1


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion.TLSv1_1")
@pytest.mark.parametrize(("version", "status"), [("TLSv1_1", 502), ("TLSv1_2", 200)])
def test_the_oldest_tls(scene, origins, ca, version, status):
    tls = ca.server_context(API)
    tls.minimum_version = tls.maximum_version = ssl.TLSVersion[version]
    origins.https(API, tls=tls)
    assert scene(upstream=None).connect().get().status == status


def test_a_wildcard_certificate_is_accepted_and_sni_is_sent(scene, origins, ca):
    names, tls = [], ca.server_context("*.example.com")
    tls.sni_callback = lambda _, name, __: names.append(name)
    origins.https(API, tls=tls)
    assert scene(upstream=None).connect().get().body == b"ok"
    assert names == [API]


def test_an_upstream_without_tls_gets_no_secret(scene, origins):
    received = []
    origins.tcp(API, 443, lambda sock: received.append(sock.recv(65536)))
    s = scene(upstream=None)
    refusal(s.connect().get(), 502)
    assert received and s.token not in str(received)


@each_way
def test_a_closed_port_is_a_502(scene, origins, way):
    unheard = origins.enter_context(socket.socket())
    unheard.bind(("127.0.0.1", 0))
    origins.route(API, 80 if way == "plain" else 443, unheard.getsockname()[1])
    assert "refused" in refusal(scene(upstream=None).connect(way).get(), 502)["reason"].lower()


def test_a_name_that_does_not_exist_is_a_502(scene, resolver):
    assert refusal(scene(upstream=None).connect().get(), 502)["host"] == API
    assert {name for name, _ in resolver.queries} == {API}


@pytest.mark.parametrize(
    ("listening", "answers"),
    [("::1", ["::1"]), ("::1", ["127.0.0.1", "::1"]), ("127.0.0.1", ["::1", "127.0.0.1"])],
    ids=["ipv6", "only ipv6 listens", "only ipv4 listens"],
)
def test_ipv6_and_dual_stack_upstreams(scene, origins, ca, resolver, listening, answers):
    machine.need_own_network()  # where the other family's port cannot be a stranger's
    origin = HttpServer(tls=ca.server_context(API), address=listening)
    origins.callback(origin.close)
    resolver.names[API] = answers
    rules = policy(selector(API, ports=[origin.port]))
    s = scene(upstream=None, policy=rules, options=["--allow-private", f"{API}:{origin.port}"])
    assert s.connect(port=origin.port).get().body == b"ok"


@each_pairing
def test_connections_are_reused_within_a_sandbox(scene, way, upstream):
    s = scene(upstream=upstream)
    for _ in range(3):
        client = s.connect(way)
        assert [client.get().body for _ in range(3)] == [b"ok"] * 3
        client.sock.close()
    assert len(s.origin.connections) == 1


def test_streams_share_one_http2_connection(scene):
    everyone = threading.Barrier(10)

    def answer(request):
        if request.path == "/together":
            everyone.wait(PATIENCE)
        return Response(b"ok")

    s = scene(answer, "http2")
    client = s.connect("http2")
    client.get()
    streams = [client.send("GET", "/together") for _ in range(everyone.parties)]
    assert {client.response(stream).body for stream in streams} == {b"ok"}
    assert len(s.origin.connections) == 1


def test_a_server_that_takes_few_streams_gets_more_connections(scene):
    everyone = threading.Barrier(4)

    def answer(request):
        if request.path == "/together":
            everyone.wait(PATIENCE)
        return Response(b"ok")

    s = scene(answer, "http2")
    s.origin.http2_settings[SettingCodes.MAX_CONCURRENT_STREAMS] = 1
    client = s.connect("http2")
    streams = []
    for count in range(1, everyone.parties + 1):
        assert client.get().body == b"ok"  # so that the next connection's settings are known
        streams.append(client.send("GET", "/together"))
        wait_until(lambda count=count: len(s.origin.requests) == 2 * count, "the request")
    assert {client.response(stream).body for stream in streams} == {b"ok"}
    assert len(s.origin.connections) == everyone.parties


def test_tls_sessions_are_resumed_within_a_sandbox_and_never_across(scene, airlock):
    s = scene(lambda _: CLOSING)
    second = airlock.start(policy=credentialed(API))
    for sandbox in (s.sandbox, s.sandbox, second, second):
        assert clients.connect(sandbox, API).get().body == b"ok"
    assert [request.resumed for request in s.origin.requests] == [False, True, False, True]


@each_upstream
def test_connections_are_never_shared_across_sandboxes(scene, airlock, upstream):
    s = scene(upstream=upstream)
    second = airlock.start(policy=credentialed(API))
    for sandbox in (s.sandbox, second, s.sandbox, second):
        clients.connect(sandbox, API, upstream).get()
    assert [request.connection for request in s.origin.requests] == [0, 1, 0, 1]


@each_upstream
def test_two_names_on_one_server_share_no_connection_or_session(scene, origins, ca, upstream):
    tls = ca.server_context(API, OTHER, alpn=["h2"] if upstream == "http2" else ["http/1.1"])
    origin = origins.https(API, tls=tls)
    origins.route(OTHER, 443, origin.port)
    s = scene(upstream=None, policy=credentialed(API, OTHER))
    for host in (API, OTHER):
        s.connect(upstream, host).get()
    assert [(r.connection, r.resumed) for r in origin.requests] == [(0, False), (1, False)]


@each_pairing
def test_an_idle_connection_that_the_origin_closed_costs_no_request(scene, way, upstream):
    # With no length, the client's last byte is the origin's last too.
    s = scene(lambda _: Response([b"ok"]), upstream)
    client = s.connect(way)
    for _ in range(5):
        assert client.get().body == b"ok"
        s.origin.hang_up()


@each_upstream
def test_a_post_that_may_have_arrived_is_never_sent_again(scene, upstream):
    def die_on_post(request):
        if request.method == "POST" and request.body:
            raise HangUp
        return Response(b"ok")

    s = scene(die_on_post, upstream)
    client = s.connect(upstream)
    client.get()
    refusal(client.request("POST", "/pay", body=b"100"), 502)
    assert [request.method for request in s.origin.requests] == ["GET", "POST"]


def test_bytes_after_a_response_never_answer_the_next_request(scene, origins):
    def answer_twice(sock):
        while read_until(sock, b"\r\n\r\n"):
            head = b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n"
            sock.sendall(head + b"first" + head + b"stale")

    origins.tcp(API, 443, answer_twice, tls=True)
    client = scene(upstream=None).connect()
    assert [client.get().body for _ in range(3)] == [b"first"] * 3


@pytest.mark.parametrize(("size", "statuses"), [(1000, [200, 502]), (1 << 20, [502, 502])])
def test_a_refused_stream_is_sent_again_if_its_body_was_kept(scene, size, statuses):
    def refuse(request):
        _ = request.body
        if request.path == "/always" or len(s.origin.requests) == 1:
            raise ResetStream(ErrorCodes.REFUSED_STREAM)
        return Response(request.body)

    s = scene(refuse, "http2")
    responses = [
        s.connect().request("POST", path, body=bytes(size)) for path in ("/once", "/always")
    ]
    assert [response.status for response in responses] == statuses
    assert {r.headers.get("authorization") for r in s.origin.requests} == {s.bearer}
    assert {r.body for r in s.origin.requests} == {bytes(size)}


@each_upstream
def test_a_request_that_ends_a_new_connection_is_not_sent_again(scene, upstream):
    def die(_):
        raise HangUp

    s = scene(die, upstream)
    refusal(s.connect().get(), 502)
    assert len(s.origin.requests) == 1


@pytest.mark.parametrize("doubt", ["a GET had a body", "it answered early", "it said close"])
def test_a_connection_that_may_be_out_of_step_is_not_reused(scene, origins, doubt):
    def answer_heads(sock):
        closing = b"Connection: close\r\n" * (doubt == "it said close")
        while read_until(sock, b"\r\n\r\n"):
            sock.sendall(b"HTTP/1.1 200 OK\r\n%sContent-Length: 0\r\n\r\n" % closing)

    server = origins.tcp(API, 443, answer_heads, tls=True)
    client = scene(upstream=None).connect()
    if doubt == "it answered early":
        assert client.request("PUT", "/", {"content-length": 1}).status == 200
        client.write(b"x")
    else:
        assert client.get(body=b"x" if doubt == "a GET had a body" else None).status == 200
    assert client.get().status == 200
    assert len(server.connections) == 2


def test_the_rest_of_an_abandoned_response_answers_nobody(scene):
    def endless():
        while True:
            yield b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstale"

    s = scene(lambda r: Response(endless() if r.path == "/endless" else b"ok"))
    client = s.connect("http2")
    stream = client.send("GET", "/endless")
    client.head(stream)
    client.state.reset_stream(stream)
    assert client.get().body == b"ok"
    wait_until(lambda: s.origin.connections[0].fileno() < 0, "the origin to be stopped")


def test_a_request_whose_answer_had_begun_is_not_sent_again(scene, origins):
    def die_in_the_second_answer(sock):
        for answer in (b"HTTP/1.1 204 None\r\n\r\n", b"HTTP/1.1 2"):
            read_until(sock, b"\r\n\r\n")
            sock.sendall(answer)

    origins.tcp(API, 443, die_in_the_second_answer, tls=True)
    client = scene(upstream=None).connect()
    assert [client.get().status for _ in range(2)] == [204, 502]


def test_a_post_whose_stream_was_reset_is_not_sent_again(scene):
    def reset(_):
        raise ResetStream(ErrorCodes.INTERNAL_ERROR)

    s = scene(reset, "http2")
    refusal(s.connect().request("POST", "/pay", body=b"100"), 502)
    assert len(s.origin.requests) == 1
