"""Bodies stream: promptly, at any size, and with an honest end."""

import gzip
import queue
import socket
import threading
import zlib
from pathlib import Path

import pytest
from h2.errors import ErrorCodes

from support import PATIENCE, bulk, machine
from support.airlock import PYTHON
from support.clients import CURL_FLAGS, CutShort, each_pairing, each_tls_way
from support.messages import HangUp, ResetStream, Response
from support.sandbox import GuestError
from support.scene import API, URL
from support.tcp import read_until, reset

SSE = {"content-type": "text/event-stream"}


def gzipped(pieces):
    packer = zlib.compressobj(wbits=31)
    for piece in pieces:
        yield packer.compress(piece) + packer.flush(zlib.Z_SYNC_FLUSH)
    yield packer.flush()


class Feed:
    """An origin's body, which the test writes while the guest reads it."""

    def __init__(self, scene, way, upstream, compressed=False):
        self.outbox = queue.SimpleQueue()
        body, headers = iter(self.outbox.get, None), SSE
        if compressed:
            body, headers = gzipped(body), SSE | {"content-encoding": "gzip"}
        client = scene(lambda _: Response(body, headers=headers), upstream).connect(way)
        exchange = client.send("GET", "/", {"accept-encoding": "gzip"})
        self.inbox = client.pieces(exchange, client.head(exchange))

    def passes(self, event):
        self.outbox.put(event)
        received = b""
        while len(received) < len(event):
            received += next(self.inbox)
        return received == event

    def ends(self):
        self.outbox.put(None)
        return b"".join(self.inbox) == b""


@each_pairing
@pytest.mark.parametrize("compressed", [False, True], ids=["identity", "gzip"])
def test_each_event_arrives_before_the_next_is_sent(scene, way, upstream, compressed):
    feed = Feed(scene, way, upstream, compressed)
    for data in (b"first", b"canary-", b"Y2FuYXJ5", b"x" * 70_000, b"100%", b"\\"):
        assert feed.passes(b"data: %s\n\n" % data)
    assert feed.ends()


# Each prints what it reads at once, and fails if its library says that the body is not whole.
READERS = {
    "urllib": "import urllib.request as u; r = u.urlopen(url); show(iter(r.read1, b''))",
    "requests": "import requests; show(requests.get(url, stream=True).iter_content(None))",
    "httpx": "import httpx\nwith httpx.stream('GET', url, timeout=None) as r: show(r.iter_bytes())",
    "node": "fetch(url).then(async r => { for await (const c of r.body) process.stdout.write(c) })",
}


def reader(client):
    """The command, and the options that bring it into a sandbox."""
    if client == "node":
        mount = f"{Path(machine.need('node')).resolve()}:/opt/node"
        return ["/opt/node", "-e", f"url = {URL!r}; {READERS[client]}"], ["--mount", mount]
    if client in READERS:
        show = "def show(pieces): [os.write(1, piece) for piece in pieces]"
        return [PYTHON, "-c", f"import os; url = {URL!r}\n{show}\n{READERS[client]}"], []
    flags = {"curl": "-sSN", "wget": "-qO-"}[client]
    return [machine.need(client, "/usr/bin"), flags, *["--tries=1"] * (client == "wget"), URL], []


@pytest.mark.parametrize("client", ["curl", "wget", *READERS])
def test_a_real_client_sees_each_event_and_whether_the_stream_ended_well(scene, client):
    outbox = queue.SimpleQueue()

    def events():
        while isinstance(event := outbox.get(), bytes):
            yield event
        if event:
            raise event

    argv, options = reader(client)
    s = scene(lambda _: Response(events(), headers=SSE), "http2", options=options)
    for ending in (None, ResetStream(ErrorCodes.NO_ERROR), HangUp()):
        s.sandbox.eval("child = subprocess.Popen(argv, stdout=subprocess.PIPE)", argv=argv)
        for event in (b"data: one\n\n", b"data: canary-\n\n"):
            outbox.put(event)
            assert s.sandbox.eval("child.stdout.read(size)", size=len(event)) == event
        outbox.put(ending)
        assert (s.sandbox.eval("child.wait()") == 0) == (ending is None), ending


@each_pairing
@pytest.mark.parametrize("headers", [{"content-length": 100}, SSE], ids=["fixed", "chunked"])
def test_an_upstream_that_dies_is_an_error_for_curl(scene, way, upstream, headers):
    def die():
        yield b"partial\n"
        raise HangUp

    s = scene(lambda _: Response(die(), headers=headers), upstream)
    assert s.curl("--fail", CURL_FLAGS[way], URL).returncode != 0
    assert s.audit(kind="http", verdict="error")


@each_tls_way
@pytest.mark.parametrize("ending", ["reset", "half a record", "gzip"])
def test_a_body_that_ends_with_its_connection_can_still_be_cut_short(scene, origins, way, ending):
    begun = threading.Event()

    def answer(sock):
        read_until(sock, b"\r\n\r\n")
        if ending != "gzip":
            sock.sendall(b"HTTP/1.1 200 OK\r\n\r\npartial\n")
            begun.wait(PATIENCE)
            if ending == "reset":
                reset(sock)
            else:
                socket.socket.send(sock, b"\x17\3\3\0\x40half")
        else:
            sock.sendall(b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n")
            sock.sendall(gzip.compress(b"partial\n")[:-4])
            begun.wait(PATIENCE)
            sock.unwrap()

    origins.tcp(API, 443, answer, tls=True)
    client = scene(upstream=None).connect(way)
    exchange = client.send("GET", "/", {"accept-encoding": "gzip"})
    response = client.head(exchange)
    begun.set()
    with pytest.raises(CutShort):
        list(client.pieces(exchange, response))


def test_an_http_1_0_client_is_reset_when_the_upstream_dies(scene):
    begun = threading.Event()

    def die():
        yield b"partial\n"
        begun.wait(PATIENCE)
        raise HangUp

    sock = scene(lambda _: Response(die()), "plain").connect("plain").sock
    sock.sendall(f"GET / HTTP/1.0\r\nHost: {API}\r\n\r\n".encode())
    read_until(sock, b"partial\n")
    begun.set()
    with pytest.raises(GuestError, match="ConnectionResetError"):
        sock.recv(1)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("framing", ["fixed", "chunked"])
@pytest.mark.parametrize("direction", ["down", "up"])
@pytest.mark.parametrize(
    ("way", "upstream", "mib"),
    [
        ("http1", "http1", 1024),
        *(
            pytest.param(*pairing, mib, marks=marks)
            for pairing in (("http1", "http2"), ("http2", "http1"), ("http2", "http2"))
            for mib, marks in ((32, ()), (1024, pytest.mark.soak))
        ),
    ],
)
def test_a_huge_body_reaches_a_slow_reader_in_flat_memory(
    scene, stage, way, upstream, mib, direction, framing
):
    mib = min(mib, 32) if stage.sanitized else mib
    length = {"content-length": mib * bulk.MIB} if framing == "fixed" else {}

    def answer(request):
        if request.method == "GET":
            return Response(bulk.blocks(mib), headers=length)
        assert request.headers.get("content-length") == (str(mib * bulk.MIB) if length else None)
        return Response(bulk.read_slowly(request.chunks))

    s = scene(answer, upstream)
    s.sandbox.eval("open('/tmp/bulk.py', 'w').write(text)", text=Path(bulk.__file__).read_text())
    curl = f"curl -sS {CURL_FLAGS[way]} {URL}/"
    if direction == "up" and length:
        curl += f" -H Transfer-Encoding: -H Content-Length:{mib * bulk.MIB}"
    script = {
        "down": f"{curl} | python3 /tmp/bulk.py",
        "up": f"python3 /tmp/bulk.py {mib} | {curl} -T -",
    }
    with s.memory_under(8 * bulk.MIB):
        done = s.sandbox.sh(script[direction])
    assert (done.stdout, done.stderr) == (bulk.digest(mib), "")
    (record,) = s.audit(kind="http", secret="token")
    assert record["bytes_sent" if direction == "up" else "bytes_received"] == mib * bulk.MIB
