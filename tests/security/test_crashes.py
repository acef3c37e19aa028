"""Killing the gateway, the vault or the keeper lets nothing out."""

import os
import select
import signal
import socket

import pytest

from support import PATIENCE, clients, machine, wait_until
from support.clients import refusal
from support.elsewhere import PUBLIC_V4, Elsewhere
from support.policies import credential, policy, selector
from support.scene import API, OTHER
from support.tcp import read_until

pytestmark = pytest.mark.each_user

# Tries every way to an address, over and over, and adds a byte to a file for each round.
HAMMER = """
    import contextlib, threading, time
    def hammer():
        while not stop:
            for kind, port in targets:
                with socket.socket(type=kind) as sock, contextlib.suppress(OSError):
                    sock.settimeout(1)
                    sock.connect((address, port))
                    sock.send(b"GET / HTTP/1.0\\r\\n\\r\\n")
            with open("/out/rounds", "a") as rounds:
                rounds.write(".")
            time.sleep(0.02)
    stop = False
    threading.Thread(target=hammer, daemon=True).start()
"""


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not machine.alive(pid), "it to die")


def test_with_no_gateway_no_packet_leaves(airlock, origins):
    origins.enter_context(Elsewhere())
    targets = [(socket.SOCK_STREAM, 80), (socket.SOCK_DGRAM, 53), (socket.SOCK_DGRAM, 443)]
    listeners = [origins.enter_context(socket.socket(type=kind)) for kind, _ in targets]
    for listener, (_, port) in zip(listeners, targets, strict=True):
        listener.bind((PUBLIC_V4, port))
    listeners[0].listen()
    rounds = airlock.write(airlock.mkdir("out") / "rounds", "")
    sandbox = airlock.start("--mount", "out:/out:rw", policy=policy(API))
    sandbox.eval(HAMMER, address=PUBLIC_V4, targets=[(int(kind), port) for kind, port in targets])
    refusal(clients.connect(sandbox, OTHER).get())

    def let_it_try():
        start = rounds.stat().st_size
        wait_until(lambda: rounds.stat().st_size > start + 10, "the guest to try")

    # A stopped keeper cannot start another.
    sandbox.process.send_signal(signal.SIGSTOP)
    kill(sandbox.pid("airlock-gateway"))
    let_it_try()
    sandbox.process.send_signal(signal.SIGCONT)
    refusal(clients.connect(sandbox, OTHER).get())
    let_it_try()
    assert not select.select(listeners, [], [], 0)[0]
    with socket.create_connection((PUBLIC_V4, 80)):
        assert select.select(listeners, [], [], PATIENCE)[0] == listeners[:1]


def test_a_new_gateway_has_the_same_names_ca_and_policy(airlock, origins):
    api, denied = origins.https(API), origins.https(OTHER)
    token = airlock.secret("token")
    sandbox = airlock.start(policy=policy(API, OTHER))
    addresses = {host: sandbox.eval("socket.gethostbyname(h)", h=host) for host in (OTHER, API)}
    narrower = airlock.policy_file(policy(API, rules=[credential(API)]))
    airlock.cli("policy", "set", "latest", narrower, check=True)

    def get(host):
        """By the address that an earlier gateway gave out."""
        return clients.Http1(sandbox.connect(addresses[host], 443).start_tls(host), host).get()

    for _ in range(2):
        kill(sandbox.pid("airlock-gateway"))
        assert get(API).body == b"ok"
        refusal(get(OTHER))
    assert [r.headers.get("authorization") for r in api.requests] == [f"Bearer {token}"] * 2
    assert not denied.connections
    assert len(airlock.audit(kind="sandbox", verdict="error")) == 2
    assert "restarting the gateway" in sandbox.stderr


@pytest.mark.parametrize("victim", ["gateway", "keeper"])
def test_open_connections_end(airlock, origins, victim):
    heard = []

    def listen(sock):
        sock.sendall(b"hello")
        try:
            read_until(sock)
        finally:
            heard.append("the end")

    origins.tcp(API, 25, listen)
    sandbox = airlock.start(policy=policy(selector(API, ports=[25])))
    assert sandbox.connect(API, 25).read() == b"hello"
    gateway = sandbox.pid("airlock-gateway")
    kill(gateway if victim == "gateway" else sandbox.process.pid)
    wait_until(lambda: heard and not machine.alive(gateway), "the connection to end")


def test_with_no_vault_no_request_that_needs_it_leaves(scene, airlock, origins):
    denied = origins.https(OTHER)
    s = scene()
    client, stranger = s.connect(), s.connect(host=OTHER)
    assert client.get("/before").body == b"ok"
    # Without its key, a new vault serves nobody.
    key = airlock.home / "vault/master.key"
    aside = key.rename(airlock.home / "aside")
    kill(*airlock.pids("airlock-vault"))
    wait_until(lambda: "the vault is away" in s.sandbox.stderr, "the keeper to notice")
    refusal(stranger.get())
    refusal(client.get("/during"), 503)

    aside.rename(key)
    assert s.connect().get("/after").body == b"ok"
    sent = [(r.path, r.headers.get("authorization")) for r in s.origin.requests]
    assert sent == [("/before", s.bearer), ("/after", s.bearer)]
    assert not denied.connections


def test_access_can_be_taken_away_with_no_vault(airlock, origins):
    origins.https(API)
    sandbox = airlock.start(policy=policy(API))
    client = clients.connect(sandbox, API)
    assert client.get().body == b"ok"
    (airlock.home / "vault/master.key").unlink()
    kill(*airlock.pids("airlock-vault"))
    airlock.cli("policy", "set", "latest", airlock.policy_file(policy()), check=True)
    assert clients.refused(client.get, 403)
