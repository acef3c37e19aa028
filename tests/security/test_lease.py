"""What the holder of a lease can get from the vault, even if it has been taken over."""

import os
import signal
import socket
import subprocess

import pytest
from cryptography.exceptions import InvalidSignature

from support import PATIENCE, canary, machine
from support import vault as wire
from support.policies import credential, credentialed, policy
from support.vault import Lease, Refused, Vault, frame, sized

API = "api.example.com"
UUID = "123e4567-e89b-42d3-a456-426614174000"


@pytest.fixture
def vault(airlock):
    with Vault(airlock) as running:
        yield running


@pytest.fixture
def jailed(airlock, stage, vault):
    """Hands a lease to a process in the gateway's jail, and speaks through that."""

    def confine(lease, *files):
        ours, theirs = socket.socketpair()
        with lease.sock, theirs:
            streams = {"stdin": lease.sock, "stdout": theirs, "stderr": subprocess.PIPE}
            lease.sock.setblocking(True)
            probe = airlock.spawn([program, *files], text=True, **streams)
        confined = Lease(vault.enter_context(ours), lease.call)
        confined.report = vault.enter_context(probe.stderr)
        return confined

    program = stage.bin / "lease_probe"
    if not program.exists():
        stage.add("tests/security/lease_probe")
    return confine


def signed_by(leaf, authority):
    try:
        leaf.verify_directly_issued_by(authority)
    except (ValueError, InvalidSignature):
        return False
    return True


def test_a_holder_gets_only_its_own_secrets(airlock, vault, jailed):
    token, other = airlock.secret("token"), airlock.secret("other")
    foreign = vault.set("token", canary(), tenant="foreign")
    leases = {
        "ours": jailed(vault.lease(credentialed(API))),
        "neighbour": vault.lease(credentialed(API, secret="other"), "two"),
        "foreign": vault.lease(credentialed(API), tenant="foreign"),
    }
    assert {name: lease.update() for name, lease in leases.items()} == {
        "ours": {"token": token},
        "neighbour": {"other": other},
        "foreign": {"token": foreign},
    }
    leases["neighbour"].sock.close()
    leases["foreign"].sock.close()

    airlock.secret("other")
    vault.set("token", canary(), tenant="foreign")
    assert leases["ours"].sign(API), "the answer is the next frame, so no change was sent"


def test_a_holder_has_no_way_to_the_vault_but_its_lease(airlock, vault, jailed):
    files = [airlock.home / "vault/master.key", airlock.home / "store.db"]
    lease = jailed(vault.lease(policy(API)), *files)
    for attempt in [*files, "socket"]:
        assert lease.report.readline() == f"airlock: {attempt}: EPERM\n"


def test_a_lease_takes_none_of_a_keepers_requests(airlock, vault, jailed):
    airlock.secret("other")
    wider = wire.grant(credentialed(API, secret="other"), "two")
    requests = [
        wire.hello() + frame(wire.LEASE, wider),
        frame(wire.OPEN, wider),
        frame(wire.LEASE, wider),
        frame(wire.SET, sized("new") + sized("") + sized("value", 4)),
        frame(wire.REMOVE, sized("other")),
        frame(wire.LIST),
        frame(wire.SYNCED),  # one more than was asked for
        b"\xff\xff\xff\xff\x02\x00",
    ]
    for request in requests:
        lease = jailed(vault.lease(policy(API)))
        assert lease.update() == {}
        lease.send(request)
        assert lease.receive() is None, request
    assert airlock.cli("secret", "list").stdout.split()[::4] == ["other"]


def test_only_covered_names_are_certified(vault, jailed):
    document = policy(API, "*.pinned.example", exempt=["*.pinned.example"])
    lease = jailed(vault.lease(document))
    lease.update()
    assert lease.sign(API)
    assert lease.sign("denied.example"), "so that the denial can be explained"
    uncovered = ["a.pinned.example", "A.Pinned.Example.", "a.b.pinned.example"]
    malformed = ["", "*.example.com", "com", f"{API}\0.pinned.example", f"{API},DNS:a.example"]
    for name in uncovered + malformed:
        assert lease.sign(name) is None, name
    assert lease.sign(API, point=b"\4" + bytes(64)) is None


def test_without_interception_no_allowed_name_is_certified(vault):
    lease = vault.lease(policy(API, intercept=False))
    lease.update()
    assert lease.sign(API) is None


def test_a_certificate_is_worthless_in_any_other_sandbox(vault):
    lease = vault.lease(policy(API), "one")
    lease.update()
    leaf = lease.sign(API)
    assert signed_by(leaf, vault.authority(policy(API), "one"))
    assert not signed_by(leaf, vault.authority(policy(API), "two"))
    assert not signed_by(leaf, vault.authority(policy(API), "one", tenant="foreign"))


def test_a_new_vault_carries_on_with_the_same_authority(airlock, vault):
    authority, lease = vault.authority(policy(API)), vault.lease(policy(API))
    lease.update()
    (pid,) = airlock.pids("airlock-vault")
    os.kill(pid, signal.SIGKILL)
    assert lease.receive() is None
    with Vault(airlock) as successor:
        lease = successor.lease(policy(API))
        lease.update()
        assert signed_by(lease.sign(API), authority)


def test_a_lease_ends_with_the_keepers_call(vault):
    lease = vault.lease(policy(API))
    lease.update()
    lease.call.sock.close()
    assert lease.receive() is None


def test_a_flood_of_requests_is_served_in_turn(vault):
    greedy, modest = vault.lease(policy(API), "one"), vault.lease(policy(API), "two")
    greedy.update()
    modest.update()
    greedy.send(greedy.sign_request(API) * 300)
    assert modest.sign(API)
    assert all(greedy.receive()[0] == wire.CERTIFICATE for _ in range(300))


# Bound secrets


def test_a_bound_secret_is_withheld_if_any_rule_sends_it_elsewhere(airlock, vault):
    token = airlock.secret("token", None, "--host", API, "--id", UUID)
    here = credential(API)
    assert vault.lease(policy(API, rules=[here])).update() == {"token": token}
    for host in ["evil.example", f"x.{API}", "example.com", f"{API}.evil.example"]:
        for reference in ["token", UUID]:
            rules = [here, credential(host, reference, rule_id="leak")]
            secrets = vault.lease(policy(API, host, rules=rules)).update()
            assert secrets == {"token": "forbidden", reference: "forbidden"}


def test_a_value_that_would_break_a_header_is_withheld(airlock, vault):
    airlock.secret("token", "one\r\nx-injected: two")
    assert vault.lease(credentialed(API)).update() == {"token": "damaged"}
    with pytest.raises(Refused, match="token has a line end"):
        vault.authority(credentialed(API))


# Changes


def begin(airlock, *args, value=""):
    with airlock.write("value", value).open() as stdin:
        return airlock.popen("secret", *args, stdin=stdin)


@pytest.mark.parametrize(
    ("command", "outcome"),
    [
        (["set", "token"], "new"),
        (["set", "token", "--host", "elsewhere.example"], "forbidden"),
        (["rm", "token"], "missing"),
    ],
)
@pytest.mark.parametrize("reference", ["token", UUID])
def test_a_change_reaches_every_lease(airlock, vault, reference, command, outcome):
    airlock.secret("token", "old", "--id", UUID)
    leases = [vault.lease(credentialed(API, secret=reference), name) for name in "ab"]
    assert [lease.update() for lease in leases] == [{reference: "old"}] * 2
    change = begin(airlock, *command, value="new")
    assert [lease.update() for lease in leases] == [{reference: outcome}] * 2
    assert change.wait(PATIENCE) == 0


def test_a_lease_follows_a_secret_that_appears_and_an_id_that_moves(airlock, vault):
    lease = vault.lease(credentialed(API, secret=UUID))
    assert lease.update() == {UUID: "missing"}
    for given, outcome in [(UUID, "value"), (UUID.replace("1", "2"), "missing")]:
        change = begin(airlock, "set", "token", "--id", given, value="value")
        assert lease.update() == {UUID: outcome}
        assert change.wait(PATIENCE) == 0


@pytest.mark.parametrize("verb", ["set", "rm"])
def test_a_change_returns_only_once_a_silent_gateway_is_cut_off(airlock, vault, verb):
    airlock.secret("token")
    lease = vault.lease(credentialed(API))
    lease.update()
    airlock.cli("secret", verb, "token", input="new", check=True)
    with pytest.raises(BrokenPipeError):
        lease.send(lease.sign_request(API))


def test_a_gateway_that_confirms_keeps_its_lease(airlock, vault):
    airlock.secret("token")
    prompt, silent = (vault.lease(credentialed(API), name) for name in "ab")
    prompt.update()
    silent.update()
    change = begin(airlock, "set", "token", value="new")
    prompt.update()
    assert change.wait(PATIENCE) == 0
    assert prompt.sign(API)


# The vault's own socket


def test_no_request_is_served_before_the_key_is_shown(vault):
    for request in [frame(wire.LIST), frame(wire.LEASE, wire.grant(policy(API), "one"))]:
        channel = vault.connect()
        channel.send(request)
        assert channel.receive() is None


def test_another_protocol_is_refused_with_a_remedy(vault):
    with pytest.raises(Refused, match=r"another protocol; end process \d+"):
        vault.call(wire.LIST, protocol=wire.PROTOCOL + 1)


@pytest.mark.as_root
def test_another_user_is_not_served_even_if_the_folder_lets_them_in(airlock, vault):
    for path in ["", "vault", "vault/socket"]:
        (airlock.home / path).chmod(0o777)
    os.seteuid(machine.ordinary_uid())
    try:
        channel = vault.connect()
    finally:
        os.seteuid(0)
    channel.sock.settimeout(10)  # less than the vault grants a silent client
    assert channel.receive() is None
