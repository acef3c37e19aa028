"""What code under the gateway's confinement can and cannot ask of the kernel."""

import ctypes
import errno
import resource
import socket
import subprocess
from pathlib import Path

import pytest

from support import PATIENCE, hosts, machine, wait_until
from support.policies import credentialed

pytestmark = pytest.mark.each_user

FORBIDDEN = [
    *["open", "stat", "exec", "fork", "signal", "new_code", "dumpable"],
    *["socket", "unix_socket", "connect", "bind", "listen", "ioctl", "ip_options"],
    *["fast_open_option", "fast_open_sendto", "fast_open_sendmsg", "fast_open_sendmmsg"],
    *["pass_sendmsg", "pass_sendmmsg", "replace_udp"],
    *["close_udp", "close_udp_wide", "close_udp_range"],
]


@pytest.fixture(scope="module")
def program(stage):
    return stage.add("tests/security/jail_probe")


@pytest.fixture
def elsewhere():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield listener


@pytest.fixture
def start_probe(airlock, program, elsewhere):
    def start(mode, attempt, passed):
        port, path = elsewhere.getsockname()[1], airlock.write("readable", "text")
        argv = map(str, [program, mode, attempt, passed.fileno(), port, path])
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return airlock.spawn(list(argv), pass_fds=[passed.fileno()], text=True, **pipes)

    return start


def outcome(probe):
    answer = probe.communicate(timeout=PATIENCE)[0]
    assert probe.returncode == 0
    return answer.strip()


def assert_untouched(listener):
    with pytest.raises(BlockingIOError):
        listener.accept()


@pytest.mark.parametrize("attempt", FORBIDDEN)
def test_the_jail_refuses(start_probe, elsewhere, attempt):
    # Not connected, as a passed socket is again once its connection has failed.
    with socket.socket() as passed:
        assert outcome(start_probe("jailed", attempt, passed)) == errno.errorcode[errno.EPERM]
        assert_untouched(elsewhere)
        assert outcome(start_probe("free", attempt, passed)) == "ok"


@pytest.mark.parametrize("attempt", ["plain_sendto", "gateway_work"])
def test_a_passed_socket_reaches_only_its_peer(start_probe, elsewhere, attempt):
    with (
        socket.create_server(("127.0.0.1", 0)) as upstream,
        socket.create_connection(upstream.getsockname()) as passed,
        upstream.accept()[0] as peer,
    ):
        assert outcome(start_probe("jailed", attempt, passed)) == "ok"
        assert len(peer.recv(16)) == 1
    assert_untouched(elsewhere)


@pytest.mark.parametrize("attempt", ["udp_reply", "close_others"])
def test_the_jail_allows(start_probe, attempt):
    with socket.socket() as passed:
        assert outcome(start_probe("jailed", attempt, passed)) == "ok"


def landlock_version():
    create_ruleset, ask_version = 444, 1
    return ctypes.CDLL(None).syscall(create_ruleset, None, ctypes.c_size_t(0), ask_version)


@pytest.mark.parametrize(
    ("attempt", "version", "error"),
    [
        ("open", 1, "EACCES"),
        ("exec", 1, "EACCES"),
        ("bind", 4, "EACCES"),
        ("connect", 4, "EACCES"),
        ("signal_parent", 6, "EPERM"),
    ],
)
def test_landlock_stands_behind_the_filter(start_probe, attempt, version, error):
    if landlock_version() < version:
        pytest.skip(f"needs version {version} of Landlock")
    with socket.socket() as passed:
        assert outcome(start_probe("unfiltered", "stat", passed)) == "ok"
        assert outcome(start_probe("unfiltered", attempt, passed)) == error
        assert outcome(start_probe("free", attempt, passed)) == "ok"


def test_root_stays_only_where_it_is_not_the_hosts(airlock, start_probe):
    spawn = airlock.spawn
    airlock.spawn = lambda argv, **rest: spawn(["unshare", "--map-root-user", *argv], **rest)
    with socket.socket() as passed:
        answer = outcome(start_probe("jailed", "udp_reply", passed))
    refusal = "this user namespace has no id but the host's root"
    assert answer == (refusal if airlock.uid == 0 else "ok")


@pytest.mark.parametrize("attempt", ["exec", "trace", "socket", "connect"])
def test_the_vaults_filter_refuses(stage, start_probe, attempt):
    if attempt == "trace" and stage.sanitized:
        pytest.skip("the leak check needs ptrace")
    with socket.socket() as passed:
        assert outcome(start_probe("daemon", attempt, passed)) == "EPERM"
        assert outcome(start_probe("free", attempt, passed)) == "ok"


def test_the_real_vault_has_a_filter(airlock):
    airlock.secret("token")
    airlock.start(policy=credentialed("api.example.com"))
    (vault,) = airlock.pids("airlock-vault")
    ours, its = (int(hosts.status_of(pid)["Seccomp_filters"][0]) for pid in ("self", vault))
    assert its == ours + 1


def assert_jailed(pid):
    status = hosts.status_of(pid)
    assert status["Seccomp"] == ["2"]
    assert status["NoNewPrivs"] == ["1"]
    assert int(status["CapPrm"][0], 16) == 0
    assert "0" not in status["Uid"] + status["Gid"] + status["Groups"]
    # The files of a process that can be neither traced nor dumped are root's.
    assert Path(f"/proc/{pid}/mem").stat().st_uid == 0
    limits = Path(f"/proc/{pid}/limits").read_text().splitlines()
    assert limits[1 + resource.RLIMIT_CORE].split()[-3:] == ["0", "0", "bytes"]


def test_the_probe_has_no_privilege(start_probe):
    with socket.socket() as passed:
        probe = start_probe("jailed", "wait", passed)
    assert probe.stdout.readline() == "ready\n"
    assert_jailed(probe.pid)
    assert outcome(probe) == "ok"


def test_the_real_gateway_is_in_the_same_jail(airlock):
    sandbox = airlock.start()
    sandbox.eval("socket.gethostbyname('denied.example.com')")  # answered, so it is serving
    gateway = sandbox.pid("airlock-gateway")
    assert_jailed(gateway)
    sandbox.process.kill()
    wait_until(lambda: not machine.alive(gateway), "the gateway to die with its keeper")
