"""What is under way outlasts minutes of silence; what never begins is given up."""

import threading
import time

import pytest

from support import wait_until
from support.clients import TLS_WAYS, UPGRADE, client_hello, refusal
from support.messages import Response
from support.policies import credentialed, policy, selector
from support.scene import API, OTHER
from support.tcp import read_until

SOCKETS = "ws.example.com"


def echo(sock):
    while data := sock.recv(4096):
        sock.sendall(data)


def upgrade_and_echo(sock):
    read_until(sock, b"\r\n\r\n")
    sock.sendall(b"HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n")
    echo(sock)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("seconds", [2, pytest.param(400, marks=pytest.mark.soak)])
@pytest.mark.parametrize("upstream", TLS_WAYS)
def test_streams_slow_answers_and_tunnels_survive(scene, origins, upstream, seconds):
    awake = threading.Event()

    def events():
        yield b"data: before\n\n"
        awake.wait()
        yield b"data: after\n\n"

    def answer(request):
        if request.path == "/events":
            return Response(events())
        awake.wait()
        return Response(b"late")

    origins.callback(awake.set)
    origins.tcp(SOCKETS, 443, upgrade_and_echo, tls=True)
    origins.tcp(OTHER, 7000, echo)
    s = scene(answer, upstream, credentialed(API, SOCKETS, selector(OTHER, ports=[7000])))
    clients = [(s.connect(way), path) for way in TLS_WAYS for path in ("/events", "/slow")]
    waiting = [(client, client.send("GET", path)) for client, path in clients]
    websocket, raw = s.connect(host=SOCKETS), s.sandbox.connect(OTHER, 7000)
    assert websocket.get("/", UPGRADE).status == 101
    wait_until(lambda: len(s.origin.requests) == len(waiting), "the requests")

    time.sleep(seconds)
    awake.set()
    bodies = [client.response(exchange).body for client, exchange in waiting]
    assert bodies == [b"data: before\n\ndata: after\n\n", b"late"] * len(TLS_WAYS)
    for sock in (websocket.sock, raw):
        sock.sendall(b"\x89\x00")
        assert sock.read() == b"\x89\x00"


@pytest.mark.soak
def test_what_never_begins_is_given_up(scene, origins):
    """Each of these waits lasts half a minute, so they share one."""
    stalled = origins.tcp(OTHER, 443, read_until)
    s = scene(policy=policy(API, OTHER))
    mute, half_a_hello, half_a_handshake = (s.sandbox.connect(API, 443) for _ in range(3))
    half_a_hello.sendall(client_hello(API)[:20])
    half_a_handshake.sendall(client_hello(API))
    no_question = s.sandbox.connect(API, 53)
    client = s.connect()
    assert client.get().body == b"ok"

    refusal(s.connect(host=OTHER).get(), 504)
    wait_until(lambda: stalled.connections[0].fileno() < 0, "the stalled upstream to be closed")
    assert [sock.read() for sock in (mute, half_a_hello, no_question)] == [b""] * 3
    assert half_a_handshake.read_all()
    wait_until(lambda: s.origin.connections[0].fileno() < 0, "the idle upstream to be closed")
    assert client.get().body == b"ok"
