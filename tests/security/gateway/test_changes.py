"""A new policy, or a changed secret, reaches connections that are already open."""

import contextlib
import queue

import pytest

from support.clients import (
    UPGRADE,
    CutShort,
    each_pairing,
    each_tls_way,
    each_way,
    refusal,
    refused,
)
from support.messages import Response
from support.policies import credential, credentialed, policy, selector
from support.sandbox import GuestError
from support.scene import API, OTHER
from support.tcp import read_until


def set_policy(airlock, document):
    airlock.cli("policy", "set", "latest", airlock.policy_file(document), check=True)


def echo(sock):
    while data := sock.recv(4096):
        sock.sendall(data)


def is_open(sock):
    """An empty WebSocket ping, as the origins here would return it, passes both ways."""
    try:
        sock.sendall(b"\x89\x00")
    except GuestError:
        return False
    return sock.read() != b""


@each_way
def test_the_next_request_is_judged_by_the_new_policy(scene, airlock, way):
    s = scene(upstream=way, policy=policy(API))
    client = s.connect(way)
    assert client.get("/admin").status == 200
    set_policy(airlock, policy(API, deny=[selector(API, path_prefix="/admin")]))
    refusal(client.get("/admin"))
    assert client.get("/public").status == 200
    set_policy(airlock, policy())
    assert refused(client.get, 403)
    assert [request.target for request in s.origin.requests] == ["/admin", "/public"]


@each_way
def test_a_refused_client_is_served_once_it_is_allowed(scene, airlock, way):
    s = scene(upstream=way, policy=policy(OTHER))
    client = s.connect(way)
    refusal(client.get())
    set_policy(airlock, policy(API))
    assert client.get().body == b"ok"


@each_pairing
def test_credential_rules_come_and_go(scene, airlock, way, upstream):
    s = scene(upstream=upstream, policy=policy(API))
    client = s.connect(way)
    for rules, expected in [(credentialed(API), s.bearer), (policy(API), None)]:
        set_policy(airlock, rules)
        assert client.get().status == 200
        assert s.origin.last.headers.get("authorization") == expected


@each_pairing
def test_a_rotated_secret_is_used_at_once_and_the_old_one_stays_masked(
    scene, airlock, way, upstream
):
    s = scene(lambda _: Response(str([r.headers for r in s.origin.requests])), upstream)
    client = s.connect(way)
    client.get()
    new = airlock.secret("token")
    history = client.get().body.decode()
    assert s.origin.last.headers.get("authorization") == f"Bearer {new}"
    assert history.count("*" * len(new)) == 2
    assert s.token not in history and new not in history


@each_tls_way
def test_a_revoked_secret_is_refused_until_it_is_set_again(scene, airlock, way):
    s = scene()
    client = s.connect(way)
    assert client.get().status == 200
    airlock.cli("secret", "rm", "token", check=True)
    refusal(client.get())
    airlock.secret("token", None, "--host", OTHER)
    refusal(client.get())
    assert len(s.origin.requests) == 1
    airlock.cli("secret", "rm", "token", check=True)
    new = airlock.secret("token")
    assert client.get().status == 200
    assert s.origin.last.headers.get("authorization") == f"Bearer {new}"


def start_stream(scene, way, **settings):
    outbox = queue.SimpleQueue()
    s = scene(lambda _: Response(iter(outbox.get, None)), way, **settings)
    client = s.connect(way)
    exchange = client.send("GET", "/events")
    return s, outbox, client.pieces(exchange, client.head(exchange))


@each_tls_way
def test_a_response_under_way_is_scrubbed_of_a_new_secret(scene, airlock, way):
    _, outbox, pieces = start_stream(scene, way)
    new = airlock.secret("token")
    outbox.put(new.encode())
    outbox.put(None)
    assert b"".join(pieces) == b"*" * len(new)


@each_tls_way
def test_a_response_under_way_stays_scrubbed_when_its_rule_goes(scene, airlock, way):
    s, outbox, pieces = start_stream(scene, way)
    set_policy(airlock, policy(API))
    outbox.put(s.token.encode())
    outbox.put(None)
    with contextlib.suppress(CutShort):
        assert b"".join(pieces) == b"*" * len(s.token)


@each_way
def test_a_response_under_way_goes_on_until_it_is_denied(scene, airlock, way):
    _, outbox, pieces = start_stream(scene, way, policy=policy(API))
    set_policy(airlock, policy(API, OTHER))
    outbox.put(b"\n")
    assert next(pieces) == b"\n"
    set_policy(airlock, policy(API, deny=[selector(API, path_prefix="/events")]))
    outbox.put(None)
    with pytest.raises(CutShort):
        list(pieces)


def test_only_the_raw_tunnels_that_are_now_denied_close(scene, airlock, origins):
    for port in (7001, 7002):
        origins.tcp(API, port, echo)
    s = scene(upstream=None, policy=policy(selector(API, ports=[7001, 7002])))
    kept, lost = (s.sandbox.connect(API, port) for port in (7001, 7002))
    assert is_open(kept) and is_open(lost)
    set_policy(airlock, policy(selector(API, ports=[7001])))
    assert lost.read() == b""
    assert is_open(kept)


def test_a_tunnel_closes_when_its_real_address_is_denied(scene, airlock, origins, resolver):
    port = origins.tcp("unused.example.net", 1, echo).port
    resolver.names[API] = ["127.0.0.1"]
    allow = selector(API, ports=[port])
    s = scene(upstream=None, policy=policy(allow), options=["--allow-private", f"127.0.0.1:{port}"])
    sock = s.sandbox.connect(API, port)
    assert is_open(sock)
    set_policy(airlock, policy(allow, deny=["127.0.0.1"]))
    assert not is_open(sock)


@pytest.mark.parametrize("new", [policy(), policy(API)], ids=["denied", "due for interception"])
def test_relayed_tls_closes(scene, airlock, origins, new):
    origins.tcp(API, 443, echo, tls=True)
    s = scene(upstream=None, policy=policy(API, exempt=[API]))
    sock = s.sandbox.connect(API, 443).start_tls(API, verify=False)
    assert is_open(sock)
    set_policy(airlock, new)
    assert sock.read() == b""


@pytest.mark.parametrize("change", ["host denied", "path denied", "rule removed", "secret removed"])
def test_a_websocket_closes_when_its_grant_is_withdrawn(scene, airlock, origins, change):
    def accept(sock):
        read_until(sock, b"\r\n\r\n")
        sock.sendall(b"HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n")
        echo(sock)

    origins.tcp(API, 443, accept, tls=True)
    client = scene(upstream=None).connect()
    assert client.get("/ws", UPGRADE).status == 101
    set_policy(airlock, credentialed(API, OTHER))
    assert is_open(client.sock)

    if change == "secret removed":
        airlock.cli("secret", "rm", "token", check=True)
    else:
        narrowed = policy(API, deny=[selector(API, path_prefix="/ws")], rules=[credential(API)])
        policies = {"host denied": policy(), "path denied": narrowed, "rule removed": policy(API)}
        set_policy(airlock, policies[change])
    assert not is_open(client.sock)


def test_a_policy_that_does_not_load_changes_nothing(scene, airlock):
    s = scene()
    client = s.connect()
    for bad in ({"egress": {"default_action": "maybe"}}, credentialed(API, secret="absent")):
        assert airlock.cli("policy", "set", "latest", airlock.policy_file(bad)).returncode != 0
        assert client.get().status == 200
        assert s.origin.last.headers.get("authorization") == s.bearer
