"""A peer that stalls or floods costs neither the gateway's life nor the truth of its log."""

import gzip
import queue
import threading

import pytest
from h2.errors import ErrorCodes

from support import PATIENCE, wait_until
from support.clients import refusal
from support.http_server import HttpServer
from support.messages import Response
from support.policies import policy
from support.scene import API, OTHER
from support.tcp import read_until


def test_work_is_shed_before_memory_runs_out(scene, airlock, origins):
    if airlock.stage.sanitized:
        pytest.skip("a sanitizer's allocator does not report what is in use")
    origins.tcp(OTHER, 443, lambda sock: read_until(sock))  # never shakes hands
    s = scene(policy=policy(API, OTHER))
    gateway = s.sandbox.pid("airlock-gateway")
    # HPACK lets a few bytes stand for a head of 60 KiB, which is kept while it waits.
    source = """
        import ssl
        def frame(kind, flags, stream, body):
            return len(body).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + body
        get = b"\\x82\\x87\\x84\\x01" + bytes([len(host)]) + host.encode()
        field = b"\\x40\\x01x\\x7f\\xa1\\x1e" + b"v" * 4000
        flood = b"PRI * HTTP/2.0\\r\\n\\r\\nSM\\r\\n\\r\\n" + frame(4, 0, 0, b"")
        for n in range(1, 512, 2):
            flood += frame(1, 5, n, get + field * (n == 1) + b"\\xbe" * 15)
        context, held = ssl.create_default_context(), []
        context.set_alpn_protocols(["h2"])
        for _ in range(40):
            sock = socket.create_connection((host, 443))
            held.append(context.wrap_socket(sock, server_hostname=host))
            held[-1].sendall(flood)
    """
    s.sandbox.eval(source, host=OTHER)
    assert "MiB" in refusal(s.connect().get(), 503)["reason"]
    s.sandbox.eval("for sock in held: sock.close()")
    wait_until(lambda: s.connect().get().status == 200, "room again")
    assert s.sandbox.pid("airlock-gateway") == gateway


def test_pushes_that_inflate_are_shed(scene, airlock):
    if airlock.stage.sanitized:
        pytest.skip("a sanitizer's allocator does not report what is in use")
    s = scene(policy=policy(API) | {"git_push_rules": [{"domain": API, "branches": ["*"]}]})
    # A few KiB stand for 1 MiB of commands, which are kept until the last of them has come.
    command = b"%s %s refs/heads/%s" % (b"1" * 40, b"2" * 40, b"x" * 1000)
    commands = gzip.compress(b"%04x%s" % (len(command) + 4, command) * 950)
    # With 768 requests the gateway has just measured its memory, and is not about to anyway.
    pushes = []
    for client in [s.connect("http2") for _ in range(3)]:
        head = [*client.pseudo("POST", "/r/git-receive-pack"), ("content-encoding", "gzip")]
        pushes += [(client, client.open(head, end=False)) for _ in range(255)]
        assert client.get().status == 200
    for client, stream in pushes:
        client.state.send_data(stream, commands)
        client.flush()
    wait_until(lambda: airlock.audit(status=503), "a push to be shed")
    assert "MiB" in airlock.audit(status=503)[0]["reason"]


def test_interim_responses_do_not_pile_up(scene, origins):
    def hint_endlessly(sock):
        read_until(sock, b"\r\n\r\n")
        sock.sendall(b"HTTP/1.1 103 Early Hints\r\n\r\n" * 1000 + b"HTTP/1.1 204 OK\r\n\r\n")

    origins.tcp(API, 443, hint_endlessly, tls=True)
    response = scene(upstream=None).connect("http2").get()
    assert (len(response.interim), response.status) == (16, 204)


def test_a_request_that_never_went_out_is_not_logged_as_allowed(scene, origins):
    dialled = threading.Event()
    origins.tcp(API, 443, lambda sock: (dialled.set(), read_until(sock)))
    s = scene(upstream=None)
    client = s.connect()
    client.send("DELETE", "/never")
    assert dialled.wait(PATIENCE)
    client.sock.close()
    assert [record["verdict"] for record in s.audit(path="/never")] == ["error"]


def test_a_retry_does_not_meet_the_same_dead_http2_connection(scene, origins, ca):
    heard = queue.SimpleQueue()

    class DeadAtFirst(HttpServer):
        def _converse(self, sock):
            if len(self.connections) > 1:
                return super()._converse(sock)
            return [heard.put(data) for data in iter(lambda: sock.recv(65536), b"")]

    origins.add(API, 443, DeadAtFirst(None, ca.server_context(API, alpn=["h2"])))
    client = scene(upstream=None).connect("http2")
    stream = client.send("GET")
    heard.get(timeout=PATIENCE)
    client.state.reset_stream(stream, ErrorCodes.CANCEL)
    assert client.get().body == b"ok"


@pytest.mark.soak
def test_responses_that_go_unread_are_cut_off_before_memory_runs_out(scene, airlock):
    if airlock.stage.sanitized:
        pytest.skip("a sanitizer's allocator does not report what is in use")
    large = bytes(4 << 20)
    s = scene(lambda _: Response(large), "http2")
    for _ in range(2):
        client = s.connect("http2")
        for _ in range(256):
            client.open(client.pseudo())
        client.flush()
    wait_until(lambda: airlock.audit(status=200, verdict="error"), "a response to be cut off")
    assert "MiB" in airlock.audit(status=200, verdict="error")[0]["reason"]
