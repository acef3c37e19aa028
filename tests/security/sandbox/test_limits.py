"""Each limit holds, or airlock says that it does not."""

import os
import re
import resource
import signal
import subprocess
from pathlib import Path

import pytest

from support import PATIENCE, hosts, machine, wait_until
from support.airlock import PYTHON
from support.policies import credentialed
from support.scene import API

FORK_UNTIL_REFUSED = """
import os, signal
count = 1
try:
    while count < 100:
        if os.fork() == 0:
            signal.pause()
        count += 1
except BlockingIOError:
    pass
print(count)
"""

ALLOCATE = "b'x' * ({} << 20)"


def python(airlock, code, *options):
    return airlock.run(PYTHON, "-c", code, options=options)


@pytest.fixture
def cgroups(airlock):
    said = airlock.run("true", options=["--memory=256M", "--cpus=1"], check=True).stderr
    if said:
        pytest.skip(said)


@pytest.fixture
def no_cgroups(airlock):
    hosts.with_mounts(airlock, "mount -t tmpfs -o ro none /sys/fs/cgroup")


@pytest.mark.as_root
def test_memory(airlock, cgroups):
    assert python(airlock, ALLOCATE.format(16), "--memory=128M").returncode == 0
    done = python(airlock, ALLOCATE.format(256), "--memory=128M")
    assert done.returncode == 137
    assert "killed at the memory limit of 128M" in done.stderr


@pytest.mark.as_root
def test_files_count_as_memory(airlock, cgroups):
    done = airlock.sh("head -c 256M /dev/zero > /tmp/f && echo written", "--memory=64M")
    assert done.stdout == ""
    assert "memory limit" in done.stderr


@pytest.mark.as_root
def test_cpu(airlock, cgroups):
    sandbox = airlock.start("--cpus=0.25")
    folders = map(Path, hosts.cgroups_of(hosts.inside(sandbox)[-1]))
    (folder,) = folders
    if (folder / "cpu.max").exists():
        quota, period = (folder / "cpu.max").read_text().split()
    else:
        quota, period = ((folder / f"cpu.cfs_{n}_us").read_text() for n in ("quota", "period"))
    assert int(quota) / int(period) == 0.25
    sandbox.eval("subprocess.Popen(['sh', '-c', 'while :; do :; done']).pid")
    wait_until(
        lambda: re.search(r"nr_throttled [1-9]", (folder / "cpu.stat").read_text()),
        "the kernel to hold it back",
    )


@pytest.mark.each_user
@pytest.mark.parametrize("user", ["user", "root"])
def test_processes(airlock, user):
    neighbour = airlock.start("--user", user)  # whose processes must not count
    assert python(airlock, FORK_UNTIL_REFUSED, "--pids=10", "--user", user).stdout == "10\n"
    assert neighbour.sh("true").returncode == 0


@pytest.mark.each_user
def test_processes_without_cgroups(airlock, no_cgroups):
    lift = "import resource as r\ntry: r.setrlimit(r.RLIMIT_NPROC, (99, 99))\nexcept ValueError: 0"
    done = python(airlock, lift + FORK_UNTIL_REFUSED, "--pids=10")
    assert (done.stdout, done.stderr) == ("10\n", "")


@pytest.mark.each_user
@pytest.mark.parametrize("folder", ["/home/user", "/tmp", "/dev/shm"])
def test_disk(airlock, folder):
    script = f"cd {folder}; head -c 4M /dev/zero > a && head -c 16M /dev/zero > b; cat a b | wc -c"
    done = airlock.sh(script, "--disk=4M")
    assert "No space left" in done.stderr
    assert 4 << 20 <= int(done.stdout) <= (4 << 20) + (512 << 10)


@pytest.mark.each_user
def test_empty_files_count_as_disk(airlock):
    done = airlock.sh("seq 5000 | xargs touch 2>&1 | tail -1", "--disk=1M")
    assert "No space left" in done.stdout


@pytest.mark.each_user
def test_time(airlock):
    done = airlock.sh("trap '' TERM; setsid sleep 600 & sleep 600", "--timeout=200ms")
    assert done.returncode == 124
    assert "timed out after 200ms" in done.stderr
    assert airlock.pids("sleep") == []


@pytest.mark.each_user
@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--memory=64M"], "the memory limit is not enforced"),
        (["--cpus=1"], "the CPU limit is not enforced"),
        (["--cpus=1", "--memory=64M"], "the memory and CPU limits are not enforced"),
    ],
)
def test_a_limit_that_cannot_be_enforced_is_named(airlock, no_cgroups, options, said):
    done = airlock.sh("echo ran", *options, check=True)
    assert done.stdout == "ran\n"
    assert said in done.stderr
    assert "Delegate=yes" in done.stderr


@pytest.mark.as_root
def test_a_process_limit_that_root_could_dodge_is_named(airlock, no_cgroups):
    assert "only for each user" in airlock.sh("true", "--pids=10", "--user=root").stderr


@pytest.mark.each_user
def test_without_cgroups_memory_still_bounds_files(airlock, no_cgroups):
    assert "No space left" in airlock.sh("head -c 32M /dev/zero > f", "--memory=16M").stderr


@pytest.mark.each_user
def test_a_folder_that_is_no_cgroup_is_refused(airlock):
    for folder in [airlock.work, airlock.work / "absent"]:
        done = airlock.sh("echo ran", "--memory=64M", "--cgroup", folder)
        assert (done.returncode, done.stdout) == (125, "")
        assert f"{folder} is not a cgroup v2 folder" in done.stderr


@pytest.mark.each_user
def test_no_core_is_dumped(airlock):
    assert airlock.sh("ulimit -Hc").stdout == "0\n"


PARK_DESCRIPTORS = """
import errno, resource, socket, sys
hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
ours, theirs = socket.socketpair()
try:
    while True:
        socket.send_fds(ours, [b"x"], [0] * 253)
except OSError as error:
    print(errno.errorcode[error.errno], flush=True)
sys.stdin.read()
"""


@pytest.mark.each_user
def test_descriptors_in_flight_do_not_starve_another_sandbox(airlock, origins):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 1024))

    origins.https(API)
    airlock.options += ["--user=root"]  # under root, the ids that also build a sandbox
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    hoarder = airlock.popen("run", "--", PYTHON, "-c", PARK_DESCRIPTORS, preexec_fn=limit, **pipes)
    assert hoarder.stdout.readline() == b"ETOOMANYREFS\n"
    airlock.cli("secret", "set", "token", input="a" * 32, preexec_fn=limit, check=True)
    script = f"curl -fsSo /dev/null https://{API} && ulimit -Sn && ulimit -Hn"
    done = airlock.sh(script, policy=credentialed(API), preexec_fn=limit, check=True)
    assert done.stdout == "256\n512\n"


def test_the_time_limit_holds_while_standard_error_is_full(airlock):
    airlock.secret("token")
    options = ["--timeout=1s", "--policy", airlock.policy_file(credentialed(API))]
    reader, writer = os.pipe()
    with open(reader), open(writer, "w") as unread:
        run = airlock.popen("run", *options, "--", "sh", "-c", "yes >&2", stderr=unread)
        assert run.wait(PATIENCE) == 124
    assert not airlock.pids("airlock-gateway")
    assert not list((airlock.home / "live").iterdir())
    reasons = [record["reason"] for record in airlock.audit(kind="sandbox")]
    assert reasons[-2:] == ["timed out after 1s", "ended with status 124"]


@pytest.mark.parametrize("stop", [signal.SIGTSTP, signal.SIGSTOP])
def test_the_time_limit_holds_while_airlock_is_stopped(airlock, stop):
    command = ["sh", "-c", "echo; exec sleep 600"]
    run = airlock.popen(
        "run", "--timeout=2s", "--", *command, stdout=subprocess.PIPE, process_group=0
    )
    run.stdout.readline()
    run.send_signal(stop)
    assert run.wait(PATIENCE) == 124


def test_suspending_airlock_stops_the_whole_sandbox(airlock):
    command = ["sh", "-c", "setsid sh -c 'echo; exec sleep 600' & wait"]
    run = airlock.popen("run", "--", *command, stdout=subprocess.PIPE, process_group=0)
    run.stdout.readline()
    (guest,) = airlock.pids("airlock-guest")

    def states():
        return [process.state for process in machine.descendants(guest)]

    run.send_signal(signal.SIGTSTP)
    wait_until(lambda: states() == ["T", "T"], "both processes to stop")
    wait_until(lambda: machine.process(run.pid).state == "T", "airlock to stop")
    run.send_signal(signal.SIGCONT)
    wait_until(lambda: states() == ["S", "S"], "both processes to go on")
