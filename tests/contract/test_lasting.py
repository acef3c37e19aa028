"""Every change of a sandbox's state, through the API, on each runtime."""

import errno
import hashlib
import os
import time

import pytest

from support import SLOW, wait_until
from support.airlock import PYTHON
from support.lasting import SMALL, Lasting, lab_for, serving, skip_unless_thorough
from support.origins import Origins
from support.policies import credentialed, policy
from support.scene import API, OTHER
from support.sessions import output, until

pytestmark = pytest.mark.timeout(600 * SLOW)

QUIET = "quiet.example.com"
# Holds a connection from a socket of each family, and only reads.
LISTEN = f"""
import select, socket
address = socket.gethostbyname("{QUIET}")
both = [socket.create_connection((prefix + address, 7)) for prefix in ("", "::ffff:")]
print(*(each.recv(5) for each in both), flush=True)
for each in both:
    select.select([each], [], [])
print("both are lost", flush=True)
"""

# Prints what the host answers, or how it fails.
FETCH = """
import socket, ssl, sys
host, address = sys.argv[1], sys.argv[-1]
try:
    plain = socket.create_connection((address, 443))
    tls = ssl.create_default_context().wrap_socket(plain, server_hostname=host)
    tls.sendall(f"GET / HTTP/1.1\\r\\nHost: {host}\\r\\nConnection: close\\r\\n\\r\\n".encode())
    print(tls.makefile().read())
except OSError as error:
    print(error)
"""


@pytest.fixture(scope="module")
def lab(request, runtime):
    with lab_for(request, runtime) as made:
        yield made


@pytest.fixture(scope="module")
def hosts(lab, ca):
    with Origins(lab, ca) as origins:
        origins.tcp(QUIET, 7, lambda sock: sock.sendall(b"hello") or sock.recv(1))
        yield {host: origins.https(host) for host in (API, OTHER)}


@pytest.fixture(scope="module")
def server(lab, hosts):
    with serving(lab) as made:
        yield made


@pytest.fixture
def thorough(request, runtime):
    skip_unless_thorough(request, runtime)


@pytest.fixture
def box(server):
    made = Lasting(server)
    made.change()
    yield made
    made.delete()


def lost(box):
    """Why the API says that not everything came back, or None."""
    conditions = {c["condition_type"]: c for c in box.view()["conditions"]}
    condition = conditions.get("state_preserved", {"status": "true"})
    return condition["reason"] if condition["status"] == "false" else None


def assert_clock_is_right(box):
    before = time.time()
    inside = float(box.sh(f"{PYTHON} -Sc 'import time; print(time.time())'"))
    assert before - 1 <= inside <= time.time() + 1


def cycle(box, times):
    for _ in range(times):
        box.do("suspend", "suspended")
        box.do("wake", "running")
        box.check(memory=box.saves_memory)
        box.change()


def test_a_paused_sandbox_stands_still_and_loses_nothing(thorough, box):
    box.sh("(while :; do date +%s; sleep 0.2; done >beats 2>&1 &); until [ -s beats ]; do :; done")
    box.do("pause", "paused")
    snapshot = box.do("checkpoint", "paused")["snapshot_id"]
    settled = time.time()
    time.sleep(3)
    ended = time.time()
    box.do("wake", "running")
    assert not [n for n in box.sh("cat beats").split() if settled < int(n) < ended - 1]
    assert_clock_is_right(box)
    box.check(memory=True)
    assert [s["id"] for s in box.snapshots()] == [snapshot]


def test_suspend_frees_the_sandbox_and_the_api_says_what_it_kept(thorough, box, lab, runtime):
    assert box.saves_memory == (runtime != "namespace")
    box.do("pause", "paused")
    box.do("suspend", "suspended")
    wait_until(lambda: not lab.pids("airlock-keeper"), "its keeper to go")
    assert box.snapshots()[0]["snapshot_type"] == ("full" if box.saves_memory else "disk")
    box.do("resume", "running")
    assert lost(box) == (None if box.saves_memory else "files_only")
    box.check(memory=box.saves_memory)


def test_memory_and_files_last_over_suspend_and_wake(box, runtime):
    cycle(box, 3 if runtime == "qemu" else 50)


@pytest.mark.soak
def test_they_last_over_fifty_cycles_of_a_machine(machine_only, box):
    cycle(box, 50)


def test_output_goes_on_from_its_cursor_after_a_wake(machine_only, box):
    with box.follow(box.counter) as events:
        cursor = until(events, b"tick 1\n")[-1]["id"]
    box.change()
    box.do("suspend", "suspended")
    time.sleep(2)  # for the clock to fall behind
    box.do("wake", "running")
    assert_clock_is_right(box)
    box.change()
    with box.follow(box.counter, after=cursor) as events:
        assert output(until(events, b"tick 3\n")) == b"tick 2\ntick 3\n"


def test_a_reader_learns_that_its_connection_is_lost_and_only_then(machine_only, thorough, server):
    box = Lasting(server, network_policy=policy({"domain": QUIET, "ports": [7]}))
    reader = box.session("commands", command=[PYTHON, "-Sc", LISTEN])
    with box.follow(reader) as events:
        until(events, b"b'hello' b'hello'")
    (fork,) = box.fork(1)
    established = "cat /proc/net/tcp /proc/net/tcp6 | grep ':0007 01 ' | wc -l"
    wait_until(lambda: fork.sh(established) == "0\n", "the copy's connections to end")
    fork.delete()
    assert box.sh(established) == "2\n"
    box.do("suspend", "suspended")
    box.do("wake", "running")
    assert output(box.events(reader)).endswith(b"both are lost\n")
    box.delete()


def test_stop_keeps_files_and_kill_keeps_what_was_saved_before(thorough, box):
    box.do("stop", "stopped")
    assert box.begin("wake").status_code == 409
    box.do("start", "running")
    box.check(memory=False)
    saved = box.mark()
    box.change()
    box.do("kill", "stopped")
    box.do("restore", "running")
    box.check(saved, memory=False)


def test_a_machine_is_frozen_unseen_and_its_own_cgroups_stay_as_they_were(machine_only, box):
    """As a container engine would leave them, with even the guest moved."""
    look = "cd /sys/fs/cgroup; find . -type d | sort; cat */cgroup.freeze; cat /proc/1/cgroup"
    spin = "(while :; do echo >>/tmp/$0; sleep 0.1; done >/dev/null 2>&1 &)"
    before = box.sh(
        f"""
        cd /sys/fs/cgroup; mkdir init busy paused
        sh -c 'echo $$ >$0/cgroup.procs; {spin}' busy
        echo 1 >paused/cgroup.freeze; echo 1 >init/cgroup.procs
        sh -c 'trap "touch /tmp/continued" CONT; while :; do sleep 0.1; done' >/dev/null 2>&1 &
        {look}
        """,
        user="root",
    )
    box.do("checkpoint", "running")
    assert box.sh(look) == before
    box.sh("rm /tmp/busy; until [ -e /tmp/busy ]; do :; done; [ ! -e /tmp/continued ]", user="root")
    box.check(memory=True)

    box.sh("rm /dev/urandom; touch /dev/urandom", user="root")
    assert "/dev/urandom has been replaced" in box.failure(box.begin("checkpoint"))
    box.check(memory=True)


def test_rollback_goes_to_any_checkpoint(thorough, box):
    marks = {}
    for label in "first", "second":
        box.do("checkpoint", "running", label=label)
        marks[label] = box.mark()
        box.change()
    box.do("rollback", "running", snapshot_name="first", auto_restart=True)
    box.check(marks["first"], memory=box.saves_memory)
    box.do("rollback", "stopped", snapshot_name="second")
    box.do("start", "running")
    box.check(marks["second"], memory=box.saves_memory)


def test_forks_start_alike_and_are_each_their_own(box):
    box.sh("echo 0123456789abcdef0123456789abcdef >/etc/machine-id", user="root")
    box.sh("cat /proc/sys/kernel/random/boot_id")  # which is made when it is first read
    forks = box.fork(2)
    names = ["head -c 16 /dev/urandom | sha256sum", "cat /etc/machine-id"]
    names += ["cat /proc/sys/kernel/random/boot_id"] * box.saves_memory
    answers = [each.sh("\n".join(names)).splitlines() for each in (box, *forks)]
    assert [len(set(column)) for column in zip(*answers, strict=True)] == [3] * len(names)
    for fork in forks:
        assert_clock_is_right(fork)
        fork.check(memory=box.saves_memory)
        fork.change()
        fork.delete()
    box.check(memory=True)


def test_a_named_snapshot_is_a_template_that_outlives_its_sandbox(thorough, server):
    box = Lasting(server)
    box.change()
    box.do("checkpoint", "running", name="prepared")
    box.delete()
    copy = box.other(server.create(template="prepared", env={"NEW": "given"}))
    copy.check(memory=box.saves_memory)
    assert copy.sh("echo $NEW") == "given\n"
    copy.delete()
    assert server.api.delete("/v1/snapshots/prepared").status_code == 204


def test_no_secret_is_saved_and_no_older_right_comes_back(thorough, server, lab, hosts):
    def fetch(box, *where):
        return server.run(box.id, PYTHON, "-c", FETCH, *where).stdout

    secret, witness = lab.secret("token"), hashlib.sha256(b"witness").hexdigest()
    box = Lasting(server, network_policy=credentialed(API, OTHER))
    assert " 200 " in fetch(box, API) and " 200 " in fetch(box, OTHER)
    assert hosts[API].requests[-1].headers.get("authorization") == f"Bearer {secret}"
    address = box.sh(f"""
        printf witness | sha256sum >witness
        {PYTHON} -c 'import socket; print(socket.gethostbyname("{API}"))'
    """).strip()
    snapshot = box.do("checkpoint", "running")["snapshot_id"]

    plain = lab.folder / "exported"
    lab.cli("snapshot", "export", snapshot, plain, check=True)
    assert holding(plain, witness) and not holding(plain, secret)
    assert not holding(lab.home / "snapshots", witness)

    change = {"network_policy": {"mode": "set", "policy": credentialed(API)}}
    assert server.wait(server.api.patch(box.path, json=change))["state"] == "succeeded"
    newer = lab.secret("token")
    box.do("rollback", "running", snapshot_name=snapshot, auto_restart=True)
    # A process that has lasted may remember the address.
    assert " 200 " in fetch(box, API, address if box.saves_memory else API)
    assert hosts[API].requests[-1].headers.get("authorization") == f"Bearer {newer}"
    assert " 200 " not in fetch(box, OTHER)

    copy = box.other(server.create(template=snapshot, network_policy=policy(OTHER)))
    assert " 200 " in fetch(copy, OTHER) and " 200 " not in fetch(copy, API)
    copy.delete()

    lab.cli("secret", "rm", "token", check=True)
    sent = len(hosts[API].requests)
    server.wait(box.begin("rollback", snapshot_name=snapshot, auto_restart=True))
    if box.view()["state"] == "running":
        assert " 200 " not in fetch(box, API)
    assert len(hosts[API].requests) == sent
    box.delete()


def holding(folder, text):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return any(text.encode() in part for path in files for part in between_holes(path))


def between_holes(path):
    with path.open("rb", buffering=0) as file:
        end = 0
        while True:
            try:
                start = file.seek(end, os.SEEK_DATA)
            except OSError as error:
                assert error.errno == errno.ENXIO
                return
            end = file.seek(start, os.SEEK_HOLE)
            yield os.pread(file.fileno(), end - start, start)


def test_nothing_of_a_deleted_sandbox_is_left(thorough, server, lab):
    box = Lasting(server)
    box.change()
    box.do("checkpoint", "running")
    box.do("suspend", "suspended")
    assert list(lab.home.glob("snapshots/*/chunks/*"))
    box.delete()
    wait_until(lambda: not list(lab.home.glob("snapshots/*/*/*")), "its chunks to be collected")


def test_a_sandbox_that_has_filled_its_disk_comes_back(thorough, server):
    box = Lasting(server, resources=SMALL | {"disk_mib": 1})
    box.change()
    box.sh("mkdir /tmp/junk; touch /tmp/junk/full")
    inodes = "cd /tmp/junk; n=0; while true 2>&1 >$n; do n=$((n + 1)); done"
    # A disk refuses a large write while it still has room for a small one.
    blocks = "for size in 64k 1k; do dd bs=$size </dev/zero >>/tmp/junk/full || sync; done 2>&1"
    assert "No space left" in box.sh(inodes) and "No space left" in box.sh(blocks)
    junk = "ls /tmp/junk | wc -l; wc -c </tmp/junk/full"
    before = box.sh(junk)
    # From here on it is given roots, for which there is no room.
    change = {"network_policy": {"mode": "set", "policy": policy(OTHER)}}
    for leave, state in ("suspend", "suspended"), ("stop", "stopped"):
        box.do(leave, state)
        assert server.wait(server.api.patch(box.path, json=change))["state"] == "succeeded"
        box.do("start", "running")
        assert box.sh(junk) == before
        box.check(memory=box.saves_memory and leave == "suspend")
    box.sh("rm -r /tmp/junk")
    assert " 200 " in server.run(box.id, PYTHON, "-c", FETCH, OTHER).stdout
    box.delete()
