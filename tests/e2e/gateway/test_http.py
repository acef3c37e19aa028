"""HTTP/1.1, HTTP/2 and plain HTTP pass through the gateway with their meaning intact."""

import contextlib
import queue
import random
import threading
import time

import pytest

from support import PATIENCE, machine
from support.clients import CURL_FLAGS, CutShort, each_pairing, each_upstream, each_way, refusal
from support.messages import Response
from support.policies import policy
from support.scene import API, URL
from support.tcp import read_until

VERSIONS = {"http1": "1.1", "http2": "2"}


def echo(request):
    return Response(request.body)


@each_pairing
def test_curl_in_every_pairing(scene, origins, ca, way, upstream):
    alpn = {"http1": ["http/1.1"], "http2": ["h2"]}[upstream]
    origin = origins.https(API, echo, tls=ca.server_context(API, alpn=alpn))
    s = scene(upstream=None)
    done = s.curl(CURL_FLAGS[way], "-d", "ping", "-w", " %{http_version}", f"{URL}/a?b", f"{URL}/c")
    assert done.stdout == f"ping {VERSIONS[way]}" * 2, done.stderr
    seen = [(r.version, r.target, r.headers.get("host")) for r in origin.requests]
    assert seen == [(VERSIONS[upstream], target, API) for target in ("/a?b", "/c")]
    assert {r.headers.get("authorization") for r in origin.requests} == {s.bearer}


@each_upstream
def test_nghttp_and_h2load(scene, upstream):
    nghttp, h2load = (machine.need(tool, "/usr/bin") for tool in ("nghttp", "h2load"))
    s = scene(upstream=upstream)
    assert s.sandbox.run(nghttp, f"{URL}/a", f"{URL}/b").stdout == "okok"
    assert "300 succeeded" in s.sandbox.run(h2load, "-n300", "-c3", "-m20", URL).stdout
    assert [r.headers.get("authorization") for r in s.origin.requests] == [s.bearer] * 302
    assert len(s.audit(kind="http", status=200)) == 302


@each_upstream
def test_concurrent_streams_get_their_own_answers(scene, upstream):
    everyone = threading.Barrier(20)

    def answer_together(request):
        everyone.wait(PATIENCE)
        return Response(request.target.encode() + request.body)

    client = scene(answer_together, upstream).connect("http2")
    streams = [client.send("POST", f"/{n}", body=b"=%d" % n) for n in range(everyone.parties)]
    for n, stream in enumerate(streams):
        assert client.response(stream).body == b"/%d=%d" % (n, n)


@each_upstream
def test_a_cancelled_stream_leaves_its_neighbours_alone(scene, upstream):
    done = threading.Event()

    def stall():
        yield b"start\n"
        done.wait(PATIENCE)
        yield b"stale\n"

    s = scene(lambda r: Response(stall() if r.path == "/stall" else r.path), upstream)
    client = s.connect("http2")
    stream = client.send("GET", "/stall")
    assert client.head(stream).status == 200
    client.state.reset_stream(stream)
    assert client.get("/next").body == b"/next"
    done.set()
    assert client.get("/last").body == b"/last"


@each_way
def test_pipelined_requests_are_answered_in_order(scene, way):
    client = scene(lambda r: Response(r.path.encode() + r.body), way).connect(way)
    sent = [client.send("POST", f"/{n}", body=b"x" * n) for n in range(10)]
    assert [client.response(e).body for e in sent] == [b"/%d" % n + b"x" * n for n in range(10)]


def test_a_request_may_arrive_a_byte_at_a_time(scene):
    client = scene(echo).connect()
    head = f"POST / HTTP/1.1\r\nHost: {API}\r\nTransfer-Encoding: chunked\r\n\r\n"
    for byte in head.encode() + b"2\r\nab\r\n1\r\nc\r\n0\r\n\r\n":
        client.write(bytes([byte]))
    assert client.response("POST").body == b"abc"


@each_pairing
def test_responses_without_a_body_keep_the_connection_in_step(scene, way, upstream):
    def answer(request):
        status = int(request.path[1:])
        return Response(b"twelve bytes" if status == 200 else b"", status, {"etag": '"x"'})

    client = scene(answer, upstream).connect(way)
    head = client.request("HEAD", "/200")
    assert (head.headers.get("content-length"), head.body) == ("12", b"")
    for status in (204, 304, 404):
        response = client.get(f"/{status}")
        assert (response.status, response.headers.get("etag"), response.body) == (
            status,
            '"x"',
            b"",
        )
    assert client.get("/200").body == b"twelve bytes"


@each_pairing
def test_fields_keep_their_values_and_order(scene, way, upstream):
    fields = [("x-list", "b"), ("x-empty", ""), ("x-list", "a"), ("x-text", "caf\xe9 \t;,=")]
    s = scene(lambda _: Response(headers=fields), upstream)
    response = s.connect(way).get("/", fields)
    for headers in (s.origin.last.headers, response.headers):
        assert [field for field in headers if field[0].startswith("x-")] == fields


def test_cookie_crumbs_are_joined_for_http1(scene):
    s = scene(lambda _: Response(headers=[("set-cookie", "c=3")] * 2), policy=policy(API))
    response = s.connect("http2").get("/", [("cookie", "a=1"), ("cookie", "b=2")])
    assert s.origin.last.headers.all("cookie") == ["a=1; b=2"]
    assert response.headers.all("set-cookie") == ["c=3"] * 2


@each_upstream
def test_hop_by_hop_fields_are_dropped(scene, upstream):
    dropped = ["x-hop", "keep-alive", "proxy-authorization", "proxy-connection", "fastly-ff"]
    s = scene(upstream=upstream, policy=policy(API))
    fields = dict.fromkeys([*dropped, "fastly-key"], "mark") | {"connection": "x-hop"}
    assert s.connect().get("/", fields).status == 200
    assert [name for name, value in s.origin.last.headers if value == "mark"] == ["fastly-key"]


@each_pairing
def test_trailers_pass_both_ways(scene, way, upstream):
    s = scene(lambda r: Response([r.body], trailers={"x-sum": "down"}), upstream)
    response = s.connect(way).request(
        "PUT", "/", {"te": "trailers"}, b"abc", trailers={"x-sum": "up"}
    )
    assert s.origin.last.trailers == [("x-sum", "up")]
    assert (response.body, response.trailers) == (b"abc", [("x-sum", "down")])


@each_pairing
def test_interim_responses_pass(scene, way, upstream):
    interim = [(103, [("link", "</a>")]), (102, []), (103, [("link", "</b>")])]
    response = scene(lambda _: Response(b"final", interim=interim), upstream).connect(way).get()
    assert (response.interim, response.body) == (interim, b"final")


@each_pairing
def test_expect_yields_one_100(scene, airlock, way, upstream):
    body = random.Random(1).randbytes(1 << 20)
    s = scene(upstream=upstream, options=["--mount", f"{airlock.write('body', body)}:/opt/body"])
    expect = ["-H", "Expect: 100-continue", "--expect100-timeout", PATIENCE]
    lines = s.curl(CURL_FLAGS[way], "-i", *expect, "-T", "/opt/body", URL).stdout.splitlines()
    assert [line.split()[1] for line in lines if line.startswith("HTTP/")] == ["100", "200"]
    assert s.origin.last.body == body


@each_pairing
@pytest.mark.parametrize("expect", ["Expect: 100-continue", "Expect:"], ids=["waiting", "sending"])
def test_an_early_413_is_relayed(scene, way, upstream, expect):
    s = scene(lambda _: Response(b"too large", 413, early=True), upstream)
    flags = f"{CURL_FLAGS[way]} -H '{expect}' --expect100-timeout {PATIENCE}"
    done = s.sandbox.sh(f"truncate -s 32M /tmp/body; curl -sSi {flags} -T /tmp/body {URL}")
    assert done.stdout.split()[1] == "413", done
    assert done.stdout.endswith("too large")


def test_an_early_413_is_relayed_though_the_origin_hangs_up(scene, origins):
    def refuse(sock):
        read_until(sock, b"\r\n\r\n")
        sock.sendall(b"HTTP/1.1 413 No\r\nContent-Length: 2\r\nConnection: close\r\n\r\nno")

    origins.tcp(API, 443, refuse, tls=True)
    client = scene(upstream=None).connect()
    client.send("PUT", "/", {"content-length": 1 << 30})
    client.write(bytes(1 << 20))
    assert client.response("PUT").status == 413


@each_upstream
def test_an_http_1_0_client_is_not_sent_chunks(scene, upstream):
    client = scene(lambda _: Response([b"one", b"two"], interim=[(103, [])]), upstream).connect()
    client.write(f"GET / HTTP/1.0\r\nHost: {API}\r\n\r\n".encode())
    head, _, body = client.sock.read_all().partition(b"\r\n\r\n")
    assert b"transfer-encoding" not in head.lower()
    assert body == b"onetwo"


@each_way
def test_a_body_may_end_with_its_connection(scene, origins, way):
    def answer(sock):
        read_until(sock, b"\r\n\r\n")
        sock.sendall(b"HTTP/1.0 200 OK\r\n\r\nuntil the end")
        if way != "plain":
            sock.unwrap()

    origins.tcp(API, 80 if way == "plain" else 443, answer, tls=way != "plain")
    assert scene(upstream=None).connect(way).get().body == b"until the end"


def test_connection_close_is_honoured(scene):
    client = scene().connect()
    assert client.get("/", {"connection": "close"}).body == b"ok"
    assert client.sock.read() == b""


def test_a_client_that_has_finished_sending_is_still_answered(scene):
    client = scene(upstream="plain").connect("plain")
    client.send("GET")
    client.sock.shutdown(1)
    assert client.response("GET").body == b"ok"


@each_pairing
def test_an_upload_that_is_cut_short_does_not_look_whole(scene, way, upstream):
    started, outcome = threading.Event(), queue.SimpleQueue()

    def receive(request):
        next(request.chunks)
        started.set()
        try:
            outcome.put(request.body)
        except Exception:
            outcome.put("cut short")
            raise
        return Response()

    client = scene(receive, upstream).connect(way)
    if way == "http1":
        client.send("PUT", "/", {"transfer-encoding": "chunked"})
        client.write(b"4\r\nhalf\r\n")
    else:
        client.state.send_data(client.open(client.pseudo("PUT"), end=False), b"half")
        client.flush()
    assert started.wait(PATIENCE)
    client.sock.close()
    assert outcome.get(timeout=PATIENCE) == "cut short"


@each_way
def test_connect_opens_no_tunnel(scene, way):
    s = scene(upstream=way)
    client = s.connect(way)
    with contextlib.suppress(CutShort):
        if way == "http2":
            response = client.response(client.open([(":method", "CONNECT"), (":authority", API)]))
        else:
            response = client.raw(f"CONNECT {API}:443 HTTP/1.1\r\nHost: {API}\r\n\r\n".encode())
        assert response.status >= 400
        assert way == "http2" or client.sock.read() == b""
    assert not s.origin.requests


def test_curl_asking_for_h2c_is_served_over_http1(scene):
    s = scene(upstream="plain")
    assert s.curl("--http2", f"http://{API}/").stdout == "ok"
    assert s.origin.last.headers.get("upgrade") is None


@each_way
def test_a_client_goes_on_after_a_refusal(scene, way):
    s = scene(upstream=way, policy=policy({"domain": API, "path_prefix": "/public"}))
    client = s.connect(way)
    refusal(client.get("/private"))
    assert client.request("HEAD", "/private").status == 403
    assert client.get("/public").body == b"ok"


def test_a_body_that_may_never_come_is_not_awaited(scene):
    """The client's next request would be taken for that body."""
    client = scene(policy=policy()).connect()
    response = client.request("PUT", "/", {"expect": "100-continue", "content-length": 100})
    assert (response.status, response.headers.get("connection")) == (403, "close")
    assert client.sock.read() == b""


def test_a_long_pipeline_waits_behind_a_slow_answer(scene):
    def answer(request):
        time.sleep(0.3 if request.method == "GET" else 0)
        return Response(str(len(request.body)))

    client = scene(answer).connect()
    sent = [client.send("GET"), client.send("PUT", body=bytes(1 << 19))]
    assert [int(client.response(exchange).body) for exchange in sent] == [0, 1 << 19]


def test_an_early_error_reaches_curl_with_a_body_that_comes_late(scene, origins):
    def refuse(sock):
        read_until(sock, b"\r\n\r\n")
        sock.sendall(b"HTTP/1.1 413 No\r\nContent-Length: 2\r\n\r\n")
        for _ in range(1000):
            sock.recv(16384)
        sock.sendall(b"no")

    origins.tcp(API, 443, refuse, tls=True)
    upload = f"truncate -s 1G /tmp/body; curl -sS --http2 -H Expect: -T /tmp/body {URL}"
    assert scene(upstream=None).sandbox.sh(upload).stdout == "no"
