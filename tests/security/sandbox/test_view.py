"""What a command finds around it: nothing of the host but /usr."""

import os
import socket
import subprocess
from pathlib import Path

import pytest

from support import canary, hosts, machine
from support.sandbox import GuestError

pytestmark = pytest.mark.each_user

each_guest_user = pytest.mark.parametrize("user", ["user", "root"])


def refusal(sandbox, source, **variables):
    with pytest.raises(GuestError) as caught:
        sandbox.eval(source, **variables)
    return caught.value.kind


def test_the_environment_is_empty(airlock):
    token = canary()
    done = airlock.run("env", env={"TOKEN": token}, check=True)
    names = {line.partition("=")[0] for line in done.stdout.split() if "/etc/airlock/" not in line}
    assert names == {"HOME", "LANG", "LOGNAME", "PATH", "USER"}
    assert token not in done.stdout


@pytest.mark.parametrize(("user", "home"), [("user", "/home/user"), ("root", "/root")])
def test_the_home_is_empty_writable_and_forgotten(airlock, user, home):
    airlock.write(Path(airlock.env["HOME"], ".netrc"), canary())
    for _ in range(2):
        script = 'pwd; echo "$HOME"; find /home/user /root /tmp -mindepth 1; touch a /tmp/b'
        assert airlock.sh(script, "--user", user, check=True).stdout.split() == [home, home]


def test_only_usr_comes_from_the_host(airlock):
    found = set(airlock.sh("ls -A /", check=True).stdout.split()) - {"bin", "lib", "lib64", "sbin"}
    assert found == {"dev", "etc", "home", "proc", "root", "run", "sys", "tmp", "usr", "var"}
    for path in [airlock.folder, "/etc/shadow", "/etc/machine-id", "/sys/fs", "/sys/class"]:
        assert airlock.run("test", "-e", path).returncode == 1, path
    devices = airlock.sh("find /dev ! -type d ! -type l", check=True).stdout.split()
    harmless = ["full", "null", "pts/ptmx", "random", "tty", "urandom", "zero"]
    assert sorted(devices) == [f"/dev/{name}" for name in harmless]


@each_guest_user
def test_all_that_comes_from_the_host_is_read_only(airlock, user):
    table = airlock.sh("cat /proc/mounts", "--user", user, check=True).stdout
    mounts = [line.split() for line in table.splitlines()]
    writable = {point for _, point, _, options, *_ in mounts if options.startswith("rw")}
    assert {point for point in writable if not point.startswith("/dev/")} == {"/", "/proc"}
    assert all("nosuid" in options for _, _, _, options, *_ in mounts)


def test_every_namespace_is_new(airlock):
    kinds = ["cgroup", "ipc", "mnt", "net", "pid", "user", "uts"]
    links = [f"/proc/self/ns/{kind}" for kind in kinds]
    theirs = airlock.run("readlink", *links, check=True).stdout.split()
    assert len(theirs) == len(kinds)
    assert not set(theirs) & set(map(os.readlink, links))


@each_guest_user
def test_no_host_process_is_in_reach(airlock, user):
    neighbour = airlock.spawn(["sleep", "600"])
    sandbox = airlock.start("--user", user)
    listed = sandbox.eval("import os; [n for n in os.listdir('/proc') if n.isdigit()]")
    assert listed == ["1", "2"]
    assert refusal(sandbox, "os.kill(pid, 0)", pid=neighbour.pid) == "ProcessLookupError"


@each_guest_user
def test_the_first_process_is_out_of_reach(airlock, user):
    sandbox = airlock.start("--user", user)
    for source in ["open('/proc/1/mem')", "import os; os.readlink('/proc/1/fd/3')"]:
        assert refusal(sandbox, source) == "PermissionError"
    assert refusal(sandbox, "open('/run/airlock/airlock-guest', 'r+')") in (
        "OSError",
        "PermissionError",
    )
    sandbox.sh("kill -KILL 1; kill -STOP 1")
    assert sandbox.stop() == 0


@pytest.mark.parametrize("kind", ["loopback", "abstract", "path"])
def test_no_host_socket_is_in_reach(airlock, kind):
    family, address = {
        "loopback": (socket.AF_INET, ("127.0.0.1", 0)),
        "abstract": (socket.AF_UNIX, "\0" + canary()),
        "path": (socket.AF_UNIX, str(airlock.work / "socket")),
    }[kind]
    with socket.socket(family) as listener:
        listener.bind(address)
        listener.listen()
        listener.setblocking(False)
        source = f"socket.socket({family:d}).connect({listener.getsockname()!r})"
        assert refusal(airlock.start(), source) in ("ConnectionRefusedError", "FileNotFoundError")
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_no_host_descriptor_is_in_reach(airlock):
    log = airlock.write("log", "")
    folder = os.open(airlock.work, os.O_RDONLY)
    with log.open("r+") as stream:
        streams = {"stdin": stream, "stdout": subprocess.PIPE, "stderr": stream}
        script = "find /proc/$$/fd -mindepth 1 -printf '%f %l\\n'; true"
        done = airlock.sh(script, pass_fds=[folder], check=True, **streams)
    os.close(folder)
    held = dict(line.split() for line in done.stdout.splitlines())
    assert list(held) == ["0", "1", "2"]
    # Not the caller's own, which /proc would let it open again with other rights.
    assert all(target.startswith("pipe:") for target in held.values())


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can look into the guest")
def test_the_guest_holds_nothing_of_the_host(airlock):
    token, folder = canary(), os.open(airlock.work, os.O_RDONLY)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "pass_fds": [folder]}
    keeper = airlock.popen("run", "--", "sh", "-c", "echo; cat", env={"TOKEN": token}, **pipes)
    os.close(folder)
    assert keeper.stdout.readline() == b"\n"
    (guest,) = airlock.pids("airlock-guest")
    held = {os.readlink(link) for link in Path(f"/proc/{guest}/fd").iterdir()}
    own = {"/", "/etc/airlock/ca.pem", "/etc/airlock/bundle.pem", "/etc/airlock/bundle.p12"}
    assert {target for target in held if target.startswith("/")} == {*own, "/dev/null"}
    assert sum(target.startswith("socket:") for target in held) == 1
    assert Path(f"/proc/{guest}/environ").read_bytes() == b""
    assert os.getsid(guest) == guest


def test_sandboxes_share_nothing(airlock):
    first, second = airlock.start(), airlock.start()
    first.eval("server = socket.create_server(('', 8080)); open('/dev/shm/a', 'w').close()")
    assert first.sh("ipcmk --shmem 4096").returncode == 0
    assert refusal(second, "socket.create_connection(('127.0.0.1', 8080))") == (
        "ConnectionRefusedError"
    )
    assert second.sh("ls /dev/shm; tail -n +2 /proc/sysvipc/shm").stdout == ""
    assert all(map(machine.alive, hosts.inside(first)))
