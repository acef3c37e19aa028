"""Each limit is above what real clients need, and past it comes a clear refusal."""

import contextlib
import os
import queue
import resource
import signal
import threading
import time
from functools import partial

import hpack
import pytest
import zstandard
from dnslib import DNSRecord

from support import PATIENCE, clients, machine, wait_until
from support.bulk import MIB
from support.clients import CutShort, each_tls_way, each_upstream, each_way, refusal, refused
from support.messages import Response
from support.policies import policy, selector
from support.sandbox import GuestError
from support.scene import API, OTHER, URL

HEAD_MAX = 64 * 1024
FIELDS_MAX = 256
CONNECTIONS_MAX = 1024
UPSTREAMS_MAX = 1024
DIALS_MAX = 256
STREAMS_MAX = 256
NAMES_MAX = 16384


def fields_of(size, count):
    return [(f"x-{n}", "v" * (size // count)) for n in range(count)]


LARGE_HEADS = [fields_of(HEAD_MAX - 1024, 1), fields_of(HEAD_MAX // 2, FIELDS_MAX - 6)]
EXCESSIVE_HEADS = [
    fields_of(HEAD_MAX, 1),
    fields_of(HEAD_MAX, 8),
    fields_of(1024, FIELDS_MAX + 1),
]


@each_way
def test_the_size_of_a_request_head(scene, way):
    s = scene(upstream=way)
    for fields in EXCESSIVE_HEADS:
        refusal(s.connect(way).get("/", fields), 431)
    refusal(s.connect(way).get("/".ljust(HEAD_MAX, "x")), 431)
    # In HTTP/2, one field of this size ends the connection: nghttp2 will not decode it.
    assert refused(partial(s.connect(way).get, "/".ljust(2 * HEAD_MAX, "x")), 431)
    assert not s.origin.requests
    for fields in LARGE_HEADS:
        assert s.connect(way).get("/", fields).status == 200
        assert set(fields) <= set(s.origin.last.headers)
    assert s.connect(way).get("/?" + "x" * (HEAD_MAX // 2)).status == 200


@each_tls_way
def test_the_size_of_a_response_head(scene, way):
    heads = LARGE_HEADS + EXCESSIVE_HEADS
    s = scene(lambda request: Response(headers=heads[int(request.path[1:])]), way)
    for number, fields in enumerate(heads):
        response = s.connect(way).get(f"/{number}")
        if fields in LARGE_HEADS:
            assert set(fields) <= set(response.headers)
        else:
            refusal(response, 502)


@each_tls_way
def test_the_size_of_trailers(scene, way):
    s = scene(upstream=way)
    for fields in EXCESSIVE_HEADS:
        assert refused(partial(s.connect(way).request, "PUT", body=b"x", trailers=fields), 400, 431)
    assert not any(request.trailers for request in s.origin.requests)


def test_connections_and_that_a_full_gateway_harms_no_other(scene, airlock, origins):
    origins.http(API)
    origins.https(API)
    neighbour = airlock.start(policy=policy(API))
    s = scene(upstream=None)
    source = """
        from resource import RLIMIT_NOFILE, getrlimit, setrlimit
        setrlimit(RLIMIT_NOFILE, [getrlimit(RLIMIT_NOFILE)[1]] * 2)
        address, held = socket.gethostbyname(host), []
        def served():
            try:
                held.append(socket.create_connection((address, 80)))
                held[-1].sendall(f"GET / HTTP/1.1\\r\\nHost: {host}\\r\\n\\r\\n".encode())
                return held[-1].recv(4096).startswith(b"HTTP/1.1 200")
            except ConnectionError:
                return False
        [served() for _ in range(count)]
    """
    outcomes = s.sandbox.eval(source, host=API, count=CONNECTIONS_MAX + 5)
    assert outcomes == [True] * CONNECTIONS_MAX + [False] * 5
    with pytest.raises(GuestError, match="ConnectionResetError"):
        s.sandbox.eval(
            "dns = socket.create_connection((address, 53)); dns.settimeout(9); dns.recv(1)"
        )
    assert clients.connect(neighbour, API).get().body == b"ok"

    s.sandbox.eval("for sock in held: sock.close()")
    wait_until(lambda: s.sandbox.eval("served()"), "room for a connection")
    assert any("connections" in record.get("reason", "") for record in s.audit(kind="tcp"))


@each_upstream
def test_streams(scene, upstream):
    arrived, release = queue.SimpleQueue(), threading.Event()

    def hold(request):
        arrived.put(request)
        release.wait(PATIENCE)
        return Response(b"ok")

    s = scene(hold, upstream)
    client = s.connect("http2")
    # Sent before the gateway's settings are read, so the client does not hold back.
    *streams, excess = (client.open(client.pseudo()) for _ in range(STREAMS_MAX + 1))
    client.flush()
    with pytest.raises(CutShort, match=r"error_code:(7|.*REFUSED_STREAM)"):
        client.head(excess)
    assert client.state.remote_settings.max_concurrent_streams == STREAMS_MAX
    for _ in streams:
        arrived.get(timeout=PATIENCE)
    release.set()
    assert [client.response(stream).body for stream in streams] == [b"ok"] * STREAMS_MAX


def test_names(scene):
    s = scene()
    source = """
        def lookup(name):
            try:
                return socket.gethostbyname(name)
            except socket.gaierror:
                return None
        first = lookup(host)
        addresses = [lookup(f"n{n}.example.org") for n in range(count)]
        len(set(addresses[:-1]) - {None, first}), addresses[-1], lookup(host) == first
    """
    assert s.sandbox.eval(source, host=API, count=NAMES_MAX) == (NAMES_MAX - 1, None, True)
    assert s.connect().get().body == b"ok"


@each_tls_way
def test_a_body_that_inflates_hugely_costs_no_memory(scene, way):
    size = 256 * MIB
    packed = zstandard.compress(bytes(size))
    s = scene(lambda _: Response(packed, headers={"content-encoding": "zstd"}), way)
    with s.memory_under(8 * MIB):
        done = s.sandbox.sh(f"curl -sS {clients.CURL_FLAGS[way]} {URL} | (sleep 0.3; wc -c)")
    assert int(done.stdout) == size


def test_a_decompression_window(scene):
    def packed(window_log):
        settings = zstandard.ZstdCompressionParameters(window_log=window_log)
        packer = zstandard.ZstdCompressor(compression_params=settings).compressobj()
        return packer.compress(b"small") + packer.flush()

    s = scene(lambda r: Response(packed(int(r.path[1:])), headers={"content-encoding": "zstd"}))
    assert s.connect().get("/23").body == b"small"  # 8 MiB, the most that RFC 9659 allows
    assert refused(partial(s.connect().get, "/30"), 502)
    assert s.audit(kind="http", verdict="error", path="/30")


def frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


def opening(stream, flags):
    """A GET of /, in HPACK that refers to no earlier field."""
    return frame(1, flags, stream, b"\x82\x87\x84\x01" + bytes([len(API)]) + API.encode())


FLOODS = {
    "pings": lambda: frame(6, 0, 0, bytes(8)) * 200_000,
    "settings": lambda: frame(4, 0, 0) * 200_000,
    "continuations": lambda: opening(1, 0) + frame(9, 0, 1, b"\0\1x\x64" + b"v" * 100) * 50_000,
    "cancelled streams": lambda: b"".join(
        opening(n, 5) + frame(3, 0, n, (8).to_bytes(4)) for n in range(1, 20_000, 2)
    ),
}


@pytest.mark.parametrize("flood", FLOODS)
def test_an_http2_flood_costs_little_memory_and_no_service(scene, flood):
    s = scene(upstream="http2")
    assert s.connect("http2").get().body == b"ok"
    with s.memory_under(16 * MIB):
        client = s.connect("http2")
        client.sock.settimeout(1)  # a gateway may simply stop reading
        client.write(FLOODS[flood]())
        assert s.connect("http2").get().body == b"ok"


def test_requests_whose_answers_go_unread_cost_little_memory(scene):
    s = scene()
    with s.memory_under(8 * MIB):
        client = s.connect()
        client.sock.settimeout(1)
        client.write(b"GET / HTTP/1.1\r\nHost: refused.example.com\r\n\r\n" * 100_000)
        assert s.connect().get().body == b"ok"


def test_lookups_whose_answers_go_unread_cost_little_memory(scene):
    question = bytes(DNSRecord.question(API).pack())
    source = """
        sock = socket.create_connection((host, 53), timeout=1)
        try:
            for _ in range(1000):
                sock.sendall(query * 1000)
        except TimeoutError:
            pass
    """
    s = scene()
    with s.memory_under(8 * MIB):
        s.sandbox.eval(source, host=API, query=len(question).to_bytes(2) + question)
        assert s.connect().get().body == b"ok"


@each_tls_way
def test_an_upload_waits_for_an_upstream_that_is_not_ready(scene, origins, ca, way):
    def late_handshake(*_):
        time.sleep(0.5)

    tls = ca.server_context(API)
    tls.sni_callback = late_handshake
    origins.https(API, lambda request: Response(str(len(request.body))), tls=tls)
    flags = f"{clients.CURL_FLAGS[way]} -H Expect:"
    done = scene(upstream=None).sandbox.sh(f"head -c 8M /dev/zero | curl -sS {flags} -T - {URL}")
    assert done.stdout == str(8 * MIB), done.stderr


def test_upstream_connections(scene, origins):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    arrived, release = queue.SimpleQueue(), threading.Event()

    def hold(request):
        arrived.put(request)
        release.wait(PATIENCE)
        return Response(b"ok")

    origins.https(OTHER)
    s = scene(hold, policy=policy(API, OTHER))
    held = []
    for _ in range(UPSTREAMS_MAX // STREAMS_MAX):
        client = s.connect("http2")
        held += [(client, client.open(client.pseudo())) for _ in range(STREAMS_MAX)]
        client.flush()
    for _ in held:
        arrived.get(timeout=PATIENCE)
    assert "upstream connections" in refusal(s.connect(host=OTHER).get(), 503)["reason"]
    release.set()
    assert {client.response(stream).body for client, stream in held} == {b"ok"}
    assert s.connect(host=OTHER).get().body == b"ok"


@pytest.mark.as_root  # to see a jailed gateway's descriptors
def test_connections_that_the_guest_never_closes_are_let_go(scene):
    source = """
        from resource import RLIMIT_NOFILE, getrlimit, setrlimit
        setrlimit(RLIMIT_NOFILE, [getrlimit(RLIMIT_NOFILE)[1]] * 2)
        address, held = socket.gethostbyname(host), []
        for _ in range(count):
            held.append(socket.create_connection((address, 80)))
            held[-1].sendall(b"GET / HTTP/1.0\\r\\n\\r\\n")
            while held[-1].recv(4096):
                pass
    """
    s = scene()
    s.sandbox.eval(source, host=API, count=CONNECTIONS_MAX + 200)
    assert len(os.listdir(f"/proc/{s.sandbox.pid('airlock-gateway')}/fd")) < CONNECTIONS_MAX + 50
    assert s.connect().get().body == b"ok"


@pytest.mark.soak
def test_only_the_latest_certificates_are_kept(scene):
    s = scene()

    def certificate(number):
        with contextlib.closing(s.connect(host=f"n{number}.example.org").sock) as sock:
            return sock.getpeercert(True)

    issued = [certificate(number) for number in range(CONNECTIONS_MAX + 10)]
    assert certificate(CONNECTIONS_MAX) == issued[CONNECTIONS_MAX]
    assert certificate(0) != issued[0]
    assert s.connect().get().body == b"ok"


def test_a_client_cannot_renegotiate(scene):
    s = scene()
    command = f"echo R | timeout {PATIENCE} openssl s_client -no_ign_eof -tls1_2 -connect {API}:443"
    assert "no renegotiation" in s.sandbox.sh(command).stderr


def test_dials_wait_their_turn(scene, resolver):
    """The keeper would end a gateway that asked for them all at once."""
    s = scene(upstream=None)
    gateway = s.sandbox.pid("airlock-gateway")
    resolver.answering.clear()
    waiting = [s.connect("plain") for _ in range(DIALS_MAX + 10)]
    for client in waiting:
        client.send("GET")
    refusal(s.connect("plain", OTHER).get())  # by now it has read the others
    resolver.answering.set()
    assert {client.response("GET").status for client in waiting} <= {502, 504}
    assert s.sandbox.pid("airlock-gateway") == gateway


def test_requests_wait_for_a_log_that_is_stuck(scene):
    h2load = machine.need("h2load", "/usr/bin")
    s = scene(policy=policy(API, deny=[selector(API, path_prefix="/denied")]))
    assert s.connect().get().body == b"ok"  # so that the gateway has its certificate
    gateway = s.sandbox.pid("airlock-gateway")
    flood = f"sleep 0.2; {h2load} -m32 -n12000 {URL}/denied/{'x' * 1000}"
    s.sandbox.eval("child = subprocess.Popen(flood, shell=True, stdout=-1)", flood=flood)
    with s.memory_under(8 * MIB):
        s.sandbox.process.send_signal(signal.SIGSTOP)
        time.sleep(2)
        s.sandbox.process.send_signal(signal.SIGCONT)
    assert b"12000 4xx" in s.sandbox.eval("child.communicate()[0]")
    assert s.sandbox.pid("airlock-gateway") == gateway


def with_the_keeper_stopped(s, expression):
    """Evaluates it in the sandbox. Guest and test take turns by way of a `sleep`."""
    s.sandbox.begin(f"""
        subprocess.run(["sleep", "600"])
        value = {expression}
        subprocess.Popen(["sleep", "600"])
        value
    """)
    (first,) = wait_until(lambda: s.airlock.pids("sleep"), "the guest to be ready")
    s.sandbox.process.send_signal(signal.SIGSTOP)
    try:
        os.kill(first, signal.SIGKILL)
        wait_until(lambda: set(s.airlock.pids("sleep")) - {first}, "the guest to be done")
    finally:
        s.sandbox.process.send_signal(signal.SIGCONT)
    return s.sandbox.result()


@pytest.mark.as_root  # to signal a process of the guest's
def test_connections_wait_for_a_log_that_is_stuck(scene):
    source = """
        address = socket.gethostbyname(host)
        def refused():
            try:
                with socket.create_connection((address, 7000), timeout=2) as sock:
                    sock.sendall(bytes(8))
                    sock.recv(1)
            except OSError as error:
                return not isinstance(error, TimeoutError)
    """
    s = scene()
    s.sandbox.eval(source, host=".".join(["x" * 60] * 4))
    assert not with_the_keeper_stopped(s, "all(refused() for _ in range(10_000))")
    assert s.connect().get().body == b"ok"


@pytest.mark.as_root
def test_abandoned_requests_that_a_stuck_log_cannot_take_are_counted(scene):
    path = b"/".ljust(1000, b"x")
    block = hpack.Encoder().encode(
        [(":method", "GET"), (":scheme", "http"), (":authority", OTHER), (":path", path)],
        huffman=False,
    )
    requests = b"".join(frame(1, 5, n, block) for n in range(1, 2 * STREAMS_MAX, 2))
    source = """
        def abandon(sock):
            sock.sendall(requests)
            sock.shutdown(socket.SHUT_WR)
            while sock.recv(65536):
                pass
        held = [socket.create_connection((host, 80)) for _ in range(30)]
        for sock in held:
            sock.sendall(preface)
            sock.recv(1)
    """
    preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0)
    s = scene()
    s.sandbox.eval(source, host=OTHER, preface=preface, requests=requests)
    with_the_keeper_stopped(s, "[abandon(sock) for sock in held]")
    assert s.connect().get().body == b"ok"
    assert any("dropped in a flood" in record.get("reason", "") for record in s.audit(kind="tcp"))
