"""The websockets package on both sides."""

import queue
import random

import pytest
from websockets.exceptions import ConnectionClosed

from support import PATIENCE
from support.clients import UPGRADE, refusal
from support.messages import Response
from support.policies import credentialed, policy
from support.sandbox import GuestError
from support.scene import API, OTHER

CONNECT = """
    from websockets.sync.client import connect
    ws = connect(url, max_size=None, open_timeout=60, subprotocols=protocols).__enter__()
"""


def open_websocket(s, url=f"wss://{API}/", protocols=None):
    s.sandbox.eval(CONNECT, url=url, protocols=protocols)


def echo(connection):
    for message in connection:
        connection.send(message)


@pytest.mark.parametrize("rules", [credentialed(API), policy(API)], ids=["scrubbed", "unscrubbed"])
def test_messages_and_pings_pass_both_ways(scene, origins, rules):
    def ping_then_echo(connection):
        connection.send(str(connection.ping(b"from the origin").wait(PATIENCE)))
        echo(connection)

    origins.websocket(API, ping_then_echo)
    s = scene(upstream=None, policy=rules)
    open_websocket(s)
    assert s.sandbox.eval("ws.recv()") == "True"
    assert s.sandbox.eval("ws.ping(b'from the guest').wait(60)")
    # "canary-" begins the secret, yet the end of a message is never held back.
    for message in ["h\xe9llo", "", "canary-", b"\0\xff", random.Random(1).randbytes(300_000)]:
        assert s.sandbox.eval("ws.send(message); ws.recv()", message=message) == message
    assert s.sandbox.eval("ws.send(['frag', 'ments']); ws.recv()") == "fragments"


def test_the_upgrade_carries_the_credential_and_subprotocol(scene, origins):
    origin = origins.websocket(API, echo, subprotocols=["chat"])
    s = scene(upstream=None)
    open_websocket(s, protocols=["other", "chat"])
    assert s.sandbox.eval("ws.subprotocol") == "chat"
    (handshake,) = origin.handshakes
    assert handshake.get("authorization") == s.bearer
    assert s.audit(kind="http", status=101, secret="token")


def test_the_guests_close_reaches_the_origin(scene, origins):
    closes = queue.SimpleQueue()

    def await_close(connection):
        with pytest.raises(ConnectionClosed) as closed:
            connection.recv()
        closes.put((closed.value.rcvd.code, closed.value.rcvd.reason))

    origins.websocket(API, await_close)
    s = scene(upstream=None)
    open_websocket(s)
    assert s.sandbox.eval("ws.close(4001, 'bye'); int(ws.close_code)") == 4001
    assert closes.get(timeout=PATIENCE) == (4001, "bye")


def test_the_origins_close_reaches_the_guest(scene, origins):
    origins.websocket(API, lambda connection: connection.close(4002, "enough"))
    s = scene(upstream=None)
    open_websocket(s)
    with pytest.raises(GuestError, match=r"received 4002 .*enough"):
        s.sandbox.eval("ws.recv()")


def test_a_plain_websocket_works_without_the_credential(scene, origins):
    origin = origins.websocket(API, echo, port=80, tls=False)
    s = scene(upstream=None)
    open_websocket(s, f"ws://{API}/")
    assert s.sandbox.eval("ws.send('hello'); ws.recv()") == "hello"
    assert s.token not in str(origin.handshakes)


def test_a_denied_websocket_fails_with_403(scene, origins):
    origin = origins.websocket(OTHER, echo)
    with pytest.raises(GuestError, match="HTTP 403"):
        open_websocket(scene(), f"wss://{OTHER}/")
    assert not origin.handshakes


def test_an_upgrade_goes_over_http1_to_an_origin_that_prefers_http2(scene):
    s = scene(upstream="http2")
    assert s.connect().get().status == 200
    assert s.connect().get("/", UPGRADE).status == 200
    assert (s.origin.last.version, s.origin.last.headers.get("upgrade")) == ("1.1", "websocket")


def test_a_declined_upgrade_opens_no_tunnel(scene):
    s = scene(lambda _: Response(status=426), policy=policy({"domain": API, "path_prefix": "/ws"}))
    client = s.connect()
    assert client.get("/ws", UPGRADE).status == 426
    refusal(client.get("/private"))
    assert [request.target for request in s.origin.requests] == ["/ws"]


def test_an_echoed_secret_is_masked_in_every_kind_of_frame(scene, origins):
    def leak(connection):
        token = connection.request.headers["authorization"].removeprefix("Bearer ")
        connection.send(f"<{token}>")
        connection.send(f"<{token}>".encode())
        for split in range(1, len(token)):
            connection.send([f"<{token[:split]}", f"{token[split:]}>"])
        connection.close(4000, token)

    origin = origins.websocket(API, leak)  # both ends would compress, if they could agree to
    s = scene(upstream=None)
    open_websocket(s)
    masked = f"<{'*' * len(s.token)}>"
    received = s.sandbox.eval("[ws.recv() for _ in range(count)]", count=len(s.token) + 1)
    assert received == [masked, masked.encode()] + [masked] * (len(s.token) - 1)
    with pytest.raises(GuestError, match=r"received 4000 [^;]*\*{8}") as closed:
        s.sandbox.eval("ws.recv()")
    assert s.token not in str(closed.value)
    assert origin.handshakes[0].get("sec-websocket-extensions") is None
