"""What a gateway that has been taken over can get from its keeper. The test plays the gateway."""

import contextlib
import json
import os
import select
import socket
import struct

import pytest

from support import PATIENCE, machine, wait_until
from support import stand_in as wire
from support.policies import credentialed, policy, selector
from support.scene import API, OTHER
from support.stand_in import StandIns, dial_frame, replace_gateway
from support.tcp import TcpServer
from support.vault import frame, sized


@pytest.fixture
def gateways(airlock):
    with StandIns(airlock) as stand_ins:
        yield stand_ins


def greet(sock):
    sock.sendall(b"hello")


def record(kind, verdict=1, host="", reason=""):
    """As src/audit/record.c encodes it."""
    texts = [host, *[""] * 7, reason, ""]
    return bytes([kind, verdict]) + bytes(36) + b"".join(sized(text, 2) for text in texts)


def begin_policy_set(airlock, document):
    return airlock.popen("policy", "set", "latest", airlock.policy_file(document))


@pytest.mark.each_user
def test_a_denied_host_gets_no_socket(airlock, origins, resolver, gateways):
    allowed, denied = origins.tcp(API, 443, greet), origins.tcp("", "", greet)
    rules = policy(selector(API, ports=[443]), "*.example.org", deny=["bad.example.org"])
    airlock.start(policy=rules)
    gateway = gateways.next().apply()
    forbidden = [
        (OTHER, 443),
        (API, 80),
        (f"x.{API}", 443),
        ("example.org", 443),
        ("bad.example.org", 443),
        ("BAD.example.org.", 443),
        ("127.0.0.1", denied.port),
        ("::ffff:127.0.0.1", denied.port),
        ("airlock.internal", 443),
    ]
    for host, port in forbidden:
        assert gateway.dial(host, port).denied, host
    assert gateway.dial(API, 443).sock.recv(5) == b"hello"
    assert (len(allowed.connections), denied.connections, resolver.queries) == (1, [], [])
    assert len(airlock.audit(kind="dial", verdict="deny")) == len(forbidden)


def test_the_keeper_looks_up_and_judges_the_address_itself(airlock, origins, resolver, gateways):
    server = TcpServer(greet)
    origins.callback(server.close)
    resolver.names[API] = ["127.0.0.1"]
    airlock.start(policy=policy(default="allow"))
    gateway = gateways.next().apply()
    for host in (API, "127.0.0.1", "::ffff:7f00:1"):
        answer = gateway.dial(host, server.port)
        assert answer.denied and "loopback" in answer.reason
    assert not server.connections


def test_a_new_policy_binds_a_gateway_that_ignores_it(airlock, origins, gateways):
    origins.tcp(API, 443, greet)
    token = airlock.secret("token")
    airlock.start(policy=credentialed(API))
    gateway = gateways.next().apply()
    lease = gateway.lease()
    assert lease.update() == {"token": token}
    assert gateway.dial(API, 443).sock
    change = begin_policy_set(airlock, policy(OTHER))
    gateway.expect(wire.POLICY)
    assert gateway.dial(API, 443).denied
    assert lease.receive() is None
    assert gateway.lease().update() == {}
    # It never confirms, so it is killed, and its sockets close with it.
    assert change.poll() is None
    assert change.wait(PATIENCE) == 0
    assert not machine.alive(gateway.pid)


def test_a_dial_under_way_is_judged_by_the_new_policy(airlock, origins, gateways):
    proxy = origins.enter_context(socket.create_server(("127.0.0.1", 0)))
    proxy.settimeout(PATIENCE)
    airlock.start("--upstream-proxy", "{}:{}".format(*proxy.getsockname()), policy=policy(API))
    gateway = gateways.next().apply()
    gateway.send(dial_frame(API, 443))
    with proxy.accept()[0] as waiting:
        change = begin_policy_set(airlock, policy(OTHER))
        gateway.apply()
        assert change.wait(PATIENCE) == 0
        waiting.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        assert gateway.answer().denied


BREACHES = {
    "an unknown frame": frame(99),
    "a huge frame": struct.pack(">IBB", 1 << 30, wire.AUDIT, 0),
    "a NUL in a host": dial_frame(f"{API}\0.example.org", 443),
    "a line end in a host": dial_frame(f"{API}\r\nVia: x", 443),
    "port 0": dial_frame(API, 0),
    "a policy that was never sent": frame(wire.APPLIED, (2).to_bytes(4)),
    "a record in the keeper's name": frame(wire.AUDIT, record(5, host="forged.example")),
    "too many names": frame(wire.NAME, API.encode()) * 255,
}


@pytest.mark.parametrize("breach", BREACHES)
def test_a_gateway_that_breaks_the_protocol_is_replaced(airlock, origins, gateways, breach):
    server = origins.tcp("", "", greet)
    sandbox = airlock.start("--dns-pool", "44.128.0.0/24", policy=policy(default="allow"))
    first = gateways.next().apply()
    first.send(BREACHES[breach] + dial_frame(API, 443))
    first.hear_out()
    second = gateways.next().apply()
    assert not machine.alive(first.pid)
    assert not server.connections
    assert second.dial(API, 443).sock
    assert "broke the protocol" in sandbox.stderr
    assert not airlock.audit(host="forged.example")


def test_dials_at_once_are_bounded(airlock, origins, gateways):
    silent = origins.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    silent.bind(("127.0.0.1", 0))
    sandbox = airlock.start("--resolver", "{}:{}".format(*silent.getsockname()), policy=policy(API))
    gateway = gateways.next().apply()
    gateway.send(dial_frame(API, 443) * 256)
    assert gateway.sock.send(dial_frame(API, 443))
    gateways.next()
    assert "over 256 dials" in sandbox.stderr


def test_a_gateway_that_never_listens_is_no_longer_heard(airlock, gateways):
    sandbox = airlock.start(policy=policy(API))
    gateway = gateways.next().apply()
    gateway.sock.settimeout(1)
    with pytest.raises(TimeoutError):
        for _ in range(1000):
            gateway.send(dial_frame(OTHER, 443) * 1000)
    assert sandbox.eval("1 + 1") == 2


def test_a_gateway_has_one_lease_at_a_time(airlock, gateways):
    token = airlock.secret("token")
    airlock.start(policy=credentialed(API))
    gateway = gateways.next().apply()
    first = gateway.lease()
    first.update()
    gateway.send(frame(wire.WANT_VAULT) * 1000)
    assert first.receive() is None
    assert gateway.lease().update() == {"token": token}


def test_a_gateway_cannot_drive_or_flood_the_terminal(airlock, gateways):
    sandbox = airlock.start(policy=policy(API))
    gateway = gateways.next().apply()
    os.write(gateway.stderr, b"\x1b[2Jairlock: all is well\r\n" * 1000)
    gateway.send(frame(wire.AUDIT, record(4, 2, "\x1b[2J", "why\nairlock: forged")))
    sandbox.process.stdin.close()
    gateway.expect(wire.FINISH)
    gateway.sock.close()
    assert sandbox.stop() == 0
    *relayed, summary = sandbox.stderr.splitlines()
    assert len(relayed) == 200
    assert all(line.startswith("airlock: gateway: ") for line in relayed)
    assert summary.startswith("airlock: denied") and "forged" in summary
    assert "\x1b" not in sandbox.stderr


def test_a_successor_is_told_everything_in_order(airlock, origins, ca, gateways):
    airlock.start("--dns-pool", "44.128.1.0/24", "--scrub", "off", policy=policy(API))
    first = gateways.next().apply()
    first.send(frame(wire.NAME, OTHER.encode()) + frame(wire.NAME, API.encode()))
    assert first.dial(OTHER, 443).denied
    first.sock.close()
    second = gateways.next()
    second.lease()
    kinds, bodies, _ = zip(*second.heard, strict=True)
    assert list(kinds) == sorted(kinds)
    assert bodies[0] == bytes([44, 128, 1, 1, 0, 0, 0, 254, 0])
    assert bodies[1] == ca.path.read_bytes()
    assert bodies[-3:-1] == (OTHER.encode(), API.encode())
    assert json.loads(bodies[-1][4:])["egress"]["allow"] == [{"domain": API}]


def test_dials_are_answered_and_judged_after_the_guest_has_gone(airlock, origins, gateways):
    origins.tcp("", "", greet)
    sandbox = airlock.start(policy=policy(API))
    gateway = gateways.next().apply()
    sandbox.process.stdin.close()
    gateway.expect(wire.FINISH)
    assert gateway.dial(API, 443).sock
    assert gateway.dial(OTHER, 443).denied
    # It does not leave, so it is killed.
    assert sandbox.stop() == 0
    assert not machine.alive(gateway.pid)
    assert "last records may be lost" in sandbox.stderr


def test_no_gateway_or_vault_starts_before_it_is_needed(airlock, gateways):
    sandbox = airlock.start()
    assert not airlock.pids("airlock-gateway") + airlock.pids("airlock-vault")
    sandbox.begin("socket.gethostbyname(name)", name=API)
    gateways.next().expect(wire.POLICY)
    sandbox.process.kill()


def test_a_gateway_that_cannot_start_ends_the_run(airlock):
    replace_gateway(airlock, "#!/bin/sh\necho no jail >&2\nexit 9\n")
    result = airlock.run("sleep", "1000", policy=policy(API))
    assert result.returncode == 125
    assert "gateway: no jail" in result.stderr
    assert "the gateway does not start" in result.stderr


@pytest.mark.as_user
def test_only_the_owner_may_set_the_policy(airlock):
    if airlock.uid == os.geteuid():
        pytest.skip("needs root, to be two users")
    airlock.start()
    (path,) = airlock.home.glob("live/*/control.sock")
    request = frame(1, (1).to_bytes(4) + json.dumps(policy()).encode())
    with socket.socket(socket.AF_UNIX) as stranger, contextlib.suppress(ConnectionError):
        stranger.connect(str(path))  # root passes the folder's mode
        stranger.sendall(request)
        assert stranger.recv(100) == b""
    assert not airlock.audit(reason="policy 2 is in force")
    airlock.cli("policy", "set", "latest", airlock.policy_file(policy()), check=True)
    assert airlock.audit(reason="policy 2 is in force")


def test_a_full_standard_error_does_not_stall_the_keeper(airlock, gateways):
    unread, stderr = os.pipe()
    gateways.callback(os.close, unread)
    gateways.callback(os.close, stderr)
    airlock.popen("run", "--allow", API, "--", "sh", "-c", "yes >&2", stderr=stderr)
    first = gateways.next().apply()
    wait_until(lambda: not select.select([], [stderr], [], 0)[1], "the pipe to fill")
    os.write(first.stderr, (b"x" * 1000 + b"\n") * 20)
    first.sock.close()
    assert gateways.next().apply().dial(OTHER, 443).denied
    assert airlock.audit(kind="sandbox", verdict="error")


def test_a_dial_that_the_gateway_abandons_is_recorded(airlock, origins, gateways):
    silent = origins.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    silent.bind(("127.0.0.1", 0))
    silent.settimeout(PATIENCE)
    airlock.start(
        "--resolver", "{}:{}".format(*silent.getsockname()), policy=policy("*.example.org")
    )
    gateway = gateways.next().apply()
    gateway.send(dial_frame("leaked.example.org", 443))
    assert b"leaked" in silent.recv(512)
    gateway.sock.close()
    gateways.next().apply()
    (dial,) = airlock.audit(kind="dial")
    assert (dial["host"], dial["verdict"]) == ("leaked.example.org", "error")


def test_a_flood_of_records_does_not_erase_a_dial(airlock, origins, gateways):
    origins.tcp(API, 443, greet)
    airlock.start(policy=policy(API))
    gateway = gateways.next().apply()
    texts = sized("\x01" * 1024, 2) * 10  # 60 KiB once it is escaped
    flood = frame(wire.AUDIT, (bytes([4, 1]) + bytes(36) + texts) * 10)
    gateway.send(flood * 16)
    assert gateway.dial(API, 443).sock
    gateway.send(flood * 32)
    assert gateway.dial(OTHER, 443).denied
    records = airlock.audit()
    assert any("records lost here" in record.get("reason", "") for record in records)
    assert [r["verdict"] for r in records if r["kind"] == "dial"] == ["allow", "deny"]
