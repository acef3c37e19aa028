"""A secret that an origin repeats never reaches the guest."""

import base64
import contextlib
import gzip
import json
import zlib
from urllib.parse import quote, quote_plus

import brotli
import pytest
import zstandard

from support import canary
from support.clients import CURL_FLAGS, CutShort, each_pairing, each_tls_way, refusal
from support.messages import Response
from support.policies import credential, credentialed, policy
from support.scene import API, URL, token_in
from support.tcp import read_until

CODINGS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstandard.compress,
}


def stars(text):
    return "*" * len(text)


@each_pairing
def test_in_headers_trailers_and_body(scene, way, upstream):
    def repeat(request):
        fields = {"x-echo": f"<{token_in(request)}>"}
        return Response([fields["x-echo"].encode()], 200, fields, fields, interim=[(103, fields)])

    s = scene(repeat, upstream)
    response = s.connect(way).get()
    masked = f"<{stars(s.token)}>"
    assert response.body.decode() == masked
    for fields in (response.interim[0][1], response.headers, response.trailers):
        assert fields.get("x-echo") == masked
    assert s.audit(kind="http")[0]["scrubbed"] == 4


def test_in_the_rest_of_an_http1_response(scene, origins):
    token = canary()
    chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
    responses = [
        f"HTTP/1.1 200 {token}\r\nContent-Length: 0\r\n\r\n",
        f"HTTP/1.1 200 OK\r\n{token}: name\r\nContent-Length: 0\r\n\r\n",
        f"HTTP/1.1 302 OK\r\nLocation: /?key={token}\r\nContent-Length: 0\r\n\r\n",
        f"{chunked}1;extension={token}\r\nx\r\n0\r\n\r\n",
        f"{chunked}0\r\n{token}: name\r\n\r\n",
        # What cannot be read must not be quoted in the refusal, or in the log.
        f"HTTP/1.1 200 OK\r\nContent-Encoding: {token}\r\nContent-Length: 1\r\n\r\nx",
        f"HTTP/1.1 200 OK\r\nTransfer-Encoding: {token}\r\n\r\nx",
        f"HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: {token}\r\n\r\n{token}",
        f"{token}\r\n\r\n",
    ]

    def answer(sock):
        while head := read_until(sock, b"\r\n\r\n"):
            sock.sendall(responses[int(head.split()[1][1:])].encode())

    origins.tcp(API, 443, answer, tls=True)
    s = scene(upstream=None, token=token)
    for number in range(len(responses)):
        client = s.connect()
        client.send("GET", f"/{number}", {"connection": "close"})
        received = client.sock.read_all()
        assert received.startswith(b"HTTP/1.1 "), number
        assert token.encode() not in received, number
    assert token not in str(s.audit()) + s.sandbox.stderr


@each_pairing
def test_split_anywhere(scene, way, upstream):
    def repeat(request):
        text, split = f"<{token_in(request)}>".encode(), int(request.path[1:])
        return Response([text[:split], text[split:]] if split else [bytes([b]) for b in text])

    s = scene(repeat, upstream)
    client = s.connect(way)
    for split in range(len(s.token) + 2):
        assert client.get(f"/{split}").body.decode() == f"<{stars(s.token)}>", split


def test_what_only_begins_like_a_secret_arrives_whole(scene):
    s = scene(lambda request: Response([token_in(request)[:7].encode()] * 2))
    assert s.connect().get().body == b"canary-canary-"


@each_tls_way
@pytest.mark.parametrize("coding", CODINGS)
def test_compressed(scene, way, coding):
    padding = "lorem ipsum " * 20_000

    def repeat(request):
        assert coding in request.headers.get("accept-encoding")
        packed = CODINGS[coding](f"{padding}{token_in(request)}{padding}".encode())
        body = packed if request.path == "/fixed" else [bytes([byte]) for byte in packed]
        return Response(body, headers={"content-encoding": coding})

    s = scene(repeat, way)
    for path in ("/fixed", "/dribbled"):
        done = s.curl(CURL_FLAGS[way], "--compressed", URL + path)
        assert done.stdout == padding + stars(s.token) + padding, done.stderr


def test_in_a_later_gzip_member(scene):
    def repeat(request):
        halves = token_in(request)[:20], token_in(request)[20:]
        body = b"".join(gzip.compress(half.encode()) for half in halves)
        return Response(body, headers={"content-encoding": "gzip"})

    s = scene(repeat)
    assert s.connect().get().body.decode() == stars(s.token)


@pytest.mark.parametrize(
    "fields",
    [
        [("content-encoding", "compress")],
        [("content-encoding", "gzip, gzip")],
        [("content-encoding", "gzip"), ("content-encoding", "gzip")],
        [("content-encoding", "identity"), ("content-encoding", "dcb")],
    ],
    ids=["unknown", "stacked", "repeated", "hidden"],
)
def test_a_coding_that_cannot_be_read_is_a_502(scene, fields):
    def repeat(request):
        return Response(gzip.compress(gzip.compress(token_in(request).encode())), headers=fields)

    refusal(scene(repeat).connect().get(), 502)


@each_tls_way
def test_a_coding_that_cannot_be_read_is_never_negotiated(scene, way):
    s = scene(upstream=way)
    client = s.connect(way)

    def offered(headers, name="accept-encoding"):
        client.get("/", headers)
        value = s.origin.last.headers.get(name) or "identity"
        return {item.partition(";")[0].strip() for item in value.split(",")} - {"identity"}

    assert offered({"accept-encoding": "compress, GZIP;q=0.5, dcb, br"}) <= {"GZIP", "gzip", "br"}
    assert offered([("accept-encoding", "gzip"), ("accept-encoding", "lzma")]) == {"gzip"}
    assert offered({"accept-encoding": "*"}) <= CODINGS.keys()
    assert offered({"accept-encoding": "gzip", "range": "bytes=10-"}) == set()
    assert offered({"grpc-accept-encoding": "gzip, snappy"}, "grpc-accept-encoding") == set()
    assert offered({"te": "trailers" if way == "http2" else "gzip, trailers"}, "te") <= {"trailers"}


def test_in_base64_url_and_json_encodings(scene):
    token = canary() + '/+=&"\\ ~?>>>' + canary()
    spellings = [
        quote(token),
        quote(token, safe=""),
        quote_plus(token),
        "".join(f"%{byte:02x}" for byte in token.encode()),
        json.dumps(token)[1:-1],
        json.dumps(token)[1:-1].replace("/", "\\/"),
        json.dumps(token)[1:-1].replace("&", "\\u0026").replace(">", "\\u003e"),
        "".join(f"\\u{ord(character):04X}" for character in token),
    ]
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        spellings += [encode(("x" * n + token + "y").encode()).decode() for n in range(3)]

    def repeat(request):
        text = spellings[int(request.path[1:])]
        return Response([bytes([byte]) for byte in text.encode()], headers={"x-echo": text})

    client = scene(repeat, token=token).connect()
    for number, text in enumerate(spellings):
        response = client.get(f"/{number}")
        for seen in (response.body.decode(), response.headers.get("x-echo")):
            # At base64's edges, a few characters are shared with the neighbours.
            assert len(seen) == len(text)
            assert seen.count("*") >= len(text) - 10, text


def test_as_a_basic_password(scene):
    binding = {"header_name": "authorization", "basic_user": "git"}
    s = scene(
        lambda request: Response(request.headers.get("authorization")),
        policy=credentialed(API, binding=binding),
    )
    encoded = s.connect().get().body.removeprefix(b"Basic ")
    assert len(encoded.replace(b"*", b"")) <= len(base64.b64encode(b"git:??")) + 2


@each_tls_way
def test_on_a_request_that_carried_no_secret(scene, airlock, way):
    """An origin can store what it was sent, and show it elsewhere."""
    token, other = canary(), airlock.secret("other")
    rules = [
        credential(API, path_prefix="/v1"),
        credential("other.example.com", "other", rule_id="other"),
    ]
    s = scene(lambda _: Response(f"{token} {other}"), policy=policy(API, rules=rules), token=token)
    assert s.connect(way).get("/history").body.decode() == f"{stars(token)} {stars(other)}"


def test_over_plain_http_from_a_credentialed_host(scene):
    token = canary()
    s = scene(lambda _: Response(token), "plain", token=token)
    assert s.connect("plain").get().body.decode() == stars(token)


@each_pairing
def test_a_login_cookie_that_the_secret_earned_is_dropped(scene, way, upstream):
    cookie = {"set-cookie": "session=earned"}
    response = Response([b"ok"], 200, cookie, cookie, interim=[(103, cookie)])
    s = scene(lambda _: response, upstream, credentialed(API, path_prefix="/v1"))
    client = s.connect(way)
    assert "earned" not in str(client.get("/v1/login"))
    assert client.get("/public").headers.get("set-cookie") == "session=earned"


@each_tls_way
def test_a_secret_that_is_cut_short_is_not_flushed(scene, origins, way):
    token = canary()

    def die(sock):
        read_until(sock, b"\r\n\r\n")
        sock.sendall(f"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n{token[:-1]}".encode())

    origins.tcp(API, 443, die, tls=True)
    client = scene(upstream=None, token=token).connect(way)
    received = []
    with contextlib.suppress(CutShort):
        exchange = client.send("GET")
        received.extend(client.pieces(exchange, client.head(exchange)))
    assert token[:-1].encode() not in b"".join(received)


def test_other_hosts_responses_are_left_alone(scene):
    packed = gzip.compress(b"plain")
    s = scene(lambda _: Response(packed, headers={"content-encoding": "gzip"}), policy=policy(API))
    assert s.connect().get("/", {"accept-encoding": "gzip, compress"}).body == packed
    assert s.origin.last.headers.get("accept-encoding") == "gzip, compress"


def test_the_operator_can_turn_scrubbing_off(scene, airlock):
    airlock.env["AIRLOCK_SCRUB"] = "false"
    s = scene(lambda request: Response(token_in(request)))
    assert s.connect().get().body.decode() == s.token


def test_in_a_file_that_only_claims_to_be_grpc(scene):
    """As a message, it would have the secret's first byte for its length."""

    def repeat(request):
        body = bytes(4) + token_in(request).encode().ljust(1 + ord("c"))
        return Response(body, headers={"content-type": "application/grpc"})

    s = scene(repeat)
    assert s.connect().get().body[4:].strip().decode() == stars(s.token)
