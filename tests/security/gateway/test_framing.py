"""A message that two parsers could read differently is refused, never forwarded."""

import contextlib
from functools import partial

import pytest
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import RequestReceived

from support.clients import CutShort, each_tls_way, each_upstream, refusal, refused
from support.messages import Response
from support.policies import policy
from support.scene import API
from support.tcp import TcpServer, read_until

POST = f"POST / HTTP/1.1\r\nHost: {API}\r\n"
CHUNKED = f"{POST}Transfer-Encoding: chunked\r\n\r\n"
SMUGGLED = f"GET /smuggled HTTP/1.1\r\nHost: {API}\r\n\r\n"

BAD_HEADS = {
    "two lengths": f"{POST}Content-Length: 0\r\nContent-Length: 5\r\n",
    "a length twice": f"{POST}Content-Length: 5\r\nContent-Length: 5\r\n",
    "a list of lengths": f"{POST}Content-Length: 5, 5\r\n",
    "a signed length": f"{POST}Content-Length: +5\r\n",
    "a negative length": f"{POST}Content-Length: -5\r\n",
    "a hexadecimal length": f"{POST}Content-Length: 0x5\r\n",
    "a length with a gap": f"{POST}Content-Length: 0 5\r\n",
    "an empty length": f"{POST}Content-Length:\r\n",
    "a length that overflows": f"{POST}Content-Length: {2**64 + 5}\r\n",
    "length, then chunked": f"{POST}Content-Length: 5\r\nTransfer-Encoding: chunked\r\n",
    "chunked, then length": f"{POST}Transfer-Encoding: chunked\r\nContent-Length: 5\r\n",
    "chunked twice": f"{POST}Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n",
    "chunked, not last": f"{POST}Transfer-Encoding: chunked, identity\r\n",
    "another coding": f"{POST}Transfer-Encoding: gzip, chunked\r\n",
    "nearly chunked": f"{POST}Transfer-Encoding: xchunked\r\n",
    "an empty coding": f"{POST}Transfer-Encoding:\r\nContent-Length: 5\r\n",
    "chunked in HTTP/1.0": f"POST / HTTP/1.0\r\nHost: {API}\r\nTransfer-Encoding: chunked\r\n",
    "space before a colon": f"{POST}Transfer-Encoding : chunked\r\n",
    "a folded field": f"{POST}X: a\r\n Content-Length: 5\r\n",
    "a folded value": f"{POST}Transfer-Encoding:\r\n\tchunked\r\n",
    "a bare LF": f"{POST}X: a\nContent-Length: 5\r\n",
    "a bare CR": f"{POST}X: a\rContent-Length: 5\r\n",
    "a NUL": f"{POST}X: a\0b\r\n",
    "an empty name": f"{POST}: a\r\n",
    "no colon": f"{POST}Content-Length 5\r\n",
    "Connection names the length": f"{POST}Connection: content-length\r\nContent-Length: 5\r\n",
    "Connection names the host": f"{POST}Connection: host\r\n",
    "Connection names the credential": f"{POST}Connection: authorization\r\n",
    "a space in the target": f"GET /a b HTTP/1.1\r\nHost: {API}\r\n",
    "another version": f"GET / HTTP/1.2\r\nHost: {API}\r\n",
}
BAD_BODIES = {
    "a bare LF after the size": "1\nx\r\n0\r\n\r\n",
    "a bare LF after the data": "1\r\nx\n0\r\n\r\n",
    "a bare LF in an extension": "1;a\nb\r\nx\r\n0\r\n\r\n",
    "more data than the size": "1\r\nxyz0\r\n\r\n",
    "a prefixed size": "0x1\r\nx\r\n0\r\n\r\n",
    "a negative size": "-1\r\nx\r\n0\r\n\r\n",
    "no size": "\r\n\r\n",
    "a size that overflows": "10000000000000001\r\nx\r\n0\r\n\r\n",
    "a bare LF in the trailers": "0\r\nX: a\n\r\n",
}
each_http1_way = pytest.mark.parametrize("way", ["http1", "plain"])


@each_http1_way
def test_an_ambiguous_head_is_a_400_and_ends_the_connection(scene, way):
    s = scene(upstream=way)
    for case, head in BAD_HEADS.items():
        client = s.connect(way)
        assert client.raw(f"{head}\r\n0\r\n\r\n{SMUGGLED}".encode()).status == 400, case
        assert client.unread + client.sock.read_all() == b"", case
    assert not s.origin.requests
    assert len(s.audit(kind="http", status=400)) == len(BAD_HEADS)


@each_http1_way
def test_other_protocols_that_look_like_http_are_refused(scene, way):
    s = scene(upstream=way)
    for line in ("GET /", "GET / RTSP/1.0", "GET / HTTP/2.0", "SOURCE / ICE/1.0"):
        request = f"{line}\r\nHost: {API}\r\n\r\n".encode()
        assert refused(partial(s.connect(way).raw, request), 400, 505), line
    assert not s.origin.requests


@each_http1_way
def test_ambiguous_chunks_never_complete_a_request(scene, way):
    whole = []

    def receive(request):
        whole.append((request.target, request.body))
        return Response()

    s = scene(receive, way)
    for case, body in BAD_BODIES.items():
        assert refused(partial(s.connect(way).raw, (CHUNKED + body + SMUGGLED).encode()), 400), case
    assert not whole


BAD_FIELDS = [
    ("x", "a\r\nx-smuggled: 1"),
    ("x", "a\nb"),
    ("x", "a\rb"),
    ("x", "a\0b"),
    ("x\r\nx-smuggled", "1"),
    ("x: 1\r\ny", "1"),
    ("x y", "1"),
    ("X-Upper", "1"),
    ("transfer-encoding", "chunked"),
    ("connection", "keep-alive"),
    ("content-length", "5"),  # on a stream that has ended
    ("content-length", "-0"),
    (":path", "/second"),
    (":unknown", "1"),
]
BAD_LINES = [
    ("GET", f"/ HTTP/1.1\r\nHost: {API}\r\n\r\nGET /smuggled"),
    ("GET", "/a b"),
    ("GET", "/a\tb"),
    ("GET", "relative"),
    ("GET", "https://other.example.com/"),
    ("GET", ""),
    ("GET /smuggled HTTP/1.1\r\nX:", "/"),
    ("GET /smuggled", "/"),
]


@each_upstream
def test_http2_fields_cannot_forge_http1_syntax(scene, upstream):
    s = scene(upstream=upstream)
    cases = [("GET", "/", [field]) for field in BAD_FIELDS] + [(*line, []) for line in BAD_LINES]
    for method, target, fields in cases:
        client = s.connect("http2")
        stream = client.open(client.pseudo(method, target) + fields)
        assert refused(partial(client.response, stream), 400), (method, target, fields)
    assert not s.origin.requests


@pytest.mark.parametrize("length", [0, 3, 1000])
def test_an_http2_body_must_have_the_length_it_declares(scene, length):
    s = scene()
    client = s.connect("http2")
    send = partial(
        client.request, "POST", "/", {"content-length": length}, b"abc" + SMUGGLED.encode()
    )
    assert refused(send, 400)
    assert s.connect("http2").get("/after").body == b"ok"
    assert "/smuggled" not in [request.target for request in s.origin.requests]


def test_an_http2_body_of_unknown_length_stays_a_body(scene):
    s = scene()
    body = b"0\r\n\r\n" + SMUGGLED.encode()
    for method in ("GET", "POST"):
        assert s.connect("http2").request(method, "/", body=body).status == 200
        assert (s.origin.last.target, s.origin.last.body) == ("/", body)


def test_http2_trailers_cannot_forge_http1_syntax(scene):
    s = scene()
    trailers = {"x": "a\r\n\r\n" + SMUGGLED}
    assert refused(partial(s.connect("http2").request, "POST", body=b"x", trailers=trailers), 400)
    assert "smuggled" not in str(s.origin.requests)


def test_the_body_of_a_refused_request_is_not_a_request(scene):
    s = scene(policy=policy(API, deny=[{"domain": API, "methods": ["PUT"]}]))
    client = s.connect()
    refusal(client.request("PUT", "/", body=SMUGGLED.encode()))
    with contextlib.suppress(CutShort):
        client.get("/after")
    assert "/smuggled" not in [request.target for request in s.origin.requests]


BAD_RESPONSES = [
    b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 5\r\n",
    b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n",
    b"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n",
    b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\nX: a\r\n folded\r\n",
    b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\nX: a\0b\r\n",
    b"HTTP/1.1 101 Unasked\r\nConnection: upgrade\r\nUpgrade: websocket\r\n",
    b"HTTP/1.1 099 Low\r\nContent-Length: 5\r\n",
    b"SSH-2.0-server\r\n",
]


@each_tls_way
def test_an_ambiguous_response_is_a_502(scene, origins, way):
    def answer(sock):
        number = int(read_until(sock, b"\r\n\r\n").split()[1][1:])
        sock.sendall(BAD_RESPONSES[number] + b"\r\n0\r\n\r\n")

    origins.tcp(API, 443, answer, tls=True)
    s = scene(upstream=None)
    for number, head in enumerate(BAD_RESPONSES):
        assert s.connect(way).get(f"/{number}").status == 502, head


def test_an_http2_response_cannot_forge_http1_syntax(scene, origins, ca):
    def answer(sock):
        lax = {"validate_outbound_headers": False, "normalize_outbound_headers": False}
        state = H2Connection(H2Configuration(client_side=False, **lax))
        state.initiate_connection()
        while data := sock.recv(65536):
            for event in state.receive_data(data):
                if isinstance(event, RequestReceived):
                    field = BAD_FIELDS[int(dict(event.headers)[b":path"][1:])]
                    state.send_headers(event.stream_id, [(":status", "200"), field], True)
            sock.sendall(state.data_to_send())

    origins.add(API, 443, TcpServer(answer, ca.server_context(API, alpn=["h2"])))
    s = scene(upstream=None)
    for number, field in enumerate(BAD_FIELDS):
        assert s.connect().get(f"/{number}").status == 502, field
