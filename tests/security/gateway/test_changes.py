"""A new policy, or a changed secret, reaches connections that are already open."""

import contextlib
import os
import queue
import signal
import threading

import pytest

from support import PATIENCE, wait_until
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


@each_tls_way
def test_a_host_stays_scrubbed_after_its_rule_has_gone(scene, airlock, way):
    s = scene(lambda _: Response(s.origin.requests[0].headers.get("authorization")))
    s.connect(way).get()
    set_policy(airlock, policy(API))
    assert s.connect(way).get().body.decode() == "Bearer " + "*" * len(s.token)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (policy(API), credentialed(API, foreign_credentials="allow")),
        (credentialed(API, foreign_credentials="allow"), credentialed(API)),
    ],
    ids=["scrubbed", "guarded"],
)
def test_an_exchange_ends_if_it_would_now_be_treated_with_more_care(scene, airlock, before, after):
    _, outbox, pieces = start_stream(scene, "http1", policy=before)
    set_policy(airlock, after)
    outbox.put(None)
    with pytest.raises(CutShort):
        list(pieces)


@pytest.mark.parametrize("change", ["denied", "guarded"])
def test_a_request_that_waits_for_its_upstream_is_judged_again(scene, airlock, origins, ca, change):
    dialled, changed = threading.Event(), threading.Event()

    def stall(*_):
        dialled.set()
        changed.wait(PATIENCE)

    tls = ca.server_context(API)
    tls.sni_callback = stall
    origin = origins.https(API, tls=tls)
    client = scene(upstream=None, policy=policy(API)).connect()
    key = {"x-api-key": "guests-own-key"}
    exchange = client.send("PUT", "/admin", key, b"x", trailers=key)
    assert dialled.wait(PATIENCE)
    denying = policy(API, deny=[selector(API, path_prefix="/admin")])
    set_policy(airlock, denying if change == "denied" else credentialed(API))
    changed.set()
    assert client.response(exchange).status == (403 if change == "denied" else 200)
    assert len(origin.requests) == (change == "guarded")
    assert "guests-own-key" not in str(origin.requests)


def test_a_kept_connection_is_not_used_once_its_real_address_is_denied(
    scene, airlock, origins, resolver
):
    origin = origins.http("unused.example.net")
    resolver.names[API] = ["127.0.0.1"]
    allow, grant = selector(API, ports=[origin.port]), f"127.0.0.1:{origin.port}"
    s = scene(upstream=None, policy=policy(allow), options=["--allow-private", grant])
    client = s.connect("plain", port=origin.port)
    assert client.get().status == 200
    set_policy(airlock, policy(allow, deny=["127.0.0.1"]))
    refusal(client.get())
    assert len(origin.requests) == 1


@pytest.mark.parametrize("denied", ["name", "address"])
def test_a_tunnel_in_which_nobody_has_spoken_is_judged_again(
    scene, airlock, origins, resolver, denied
):
    server = origins.tcp("unused.example.net", 1, echo)
    resolver.names[API] = ["127.0.0.1"]
    allow, grant = selector(API, ports=[server.port]), f"127.0.0.1:{server.port}"
    s = scene(upstream=None, policy=policy(allow), options=["--allow-private", grant])
    sock = s.sandbox.connect(API, server.port)
    wait_until(lambda: server.connections, "the gateway to dial ahead")
    set_policy(airlock, policy(allow, deny=[API if denied == "name" else "127.0.0.1"]))
    assert sock.read() == b""
    wait_until(lambda: server.connections[0].fileno() < 0, "the connection to end")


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


def test_a_new_policy_may_have_as_many_secrets_as_the_last(scene, airlock):
    def naming(secrets):
        rules = [credential(f"{name}.example.org", name, rule_id=name) for name in secrets]
        return policy(API, rules=[credential(API), *rules])

    names = [f"n{number}" for number in range(64)]
    for name in names:
        airlock.secret(name)
    s = scene(policy=naming(names[1:]))
    set_policy(airlock, naming(names[:-1]))
    client = s.connect()
    assert client.get().status == 200
    assert "vault" not in s.sandbox.stderr


def lose_the_vault(s):
    assert s.connect().get().status == 200
    (s.airlock.home / "vault/master.key").unlink()
    os.kill(*s.airlock.pids("airlock-vault"), signal.SIGKILL)
    wait_until(lambda: "the vault is away" in s.sandbox.stderr, "the keeper to notice")


def test_a_denied_tunnel_closes_though_the_vault_is_away(scene, airlock, origins):
    origins.tcp(OTHER, 7001, echo)
    s = scene(policy=policy(API, selector(OTHER, ports=[7001])))
    sock = s.sandbox.connect(OTHER, 7001)
    lose_the_vault(s)
    assert is_open(sock)
    set_policy(airlock, policy(API))
    assert not is_open(sock)


def test_a_handshake_that_needs_the_vault_ends_if_it_stays_away(scene):
    s = scene()
    lose_the_vault(s)
    with pytest.raises(GuestError, match="ALERT_INTERNAL_ERROR"):
        s.connect(host=OTHER)


def test_a_host_whose_rule_has_gone_waits_for_the_secrets_to_mask(scene, airlock):
    s = scene()
    client = s.connect()
    set_policy(airlock, credentialed(OTHER, API))
    lose_the_vault(s)
    refusal(client.get(), 503)


def test_a_new_gateway_knows_where_a_secret_has_been(scene, airlock):
    s = scene(lambda _: Response(s.origin.requests[0].headers.get("authorization")))
    s.connect().get()
    set_policy(airlock, policy(API, OTHER, rules=[credential(OTHER)]))
    first = s.sandbox.pid("airlock-gateway")
    os.kill(first, signal.SIGKILL)
    wait_until(lambda: set(airlock.pids("airlock-gateway")) - {first}, "a new gateway")
    assert s.connect().get().body.decode() == "Bearer " + "*" * len(s.token)
