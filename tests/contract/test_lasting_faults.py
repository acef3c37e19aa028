"""
Faults at each step of saving and restoring. A step is held by stopping the process that it
waits for: the guest or its VMM while a capture is taken, the vault while one is sealed or loaded.
"""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from support import SLOW, machine, wait_until
from support.lasting import Lasting, lab_for, serving, skip_unless_thorough
from support.policies import credentialed
from support.scene import API

pytestmark = pytest.mark.timeout(600 * SLOW)

MIB = 1 << 20
INSIDE = {"namespace": "airlock-guest", "firecracker": "firecracker"}


@pytest.fixture(scope="module")
def lab(request, runtime):
    skip_unless_thorough(request, runtime)
    with lab_for(request, runtime) as made:
        made.secret("token")
        yield made


@pytest.fixture
def server(lab):
    with serving(lab) as made:
        yield made


def saved_and_changed(server):
    """A sandbox that has moved on from a checkpoint, `good`. Its policy keeps the vault up."""
    box = Lasting(server, network_policy=credentialed(API))
    box.change()
    box.do("checkpoint", "running", label="good")
    box.good = box.mark()
    box.change()
    return box


@pytest.fixture
def box(server):
    made = saved_and_changed(server)
    yield made
    made.delete()


@contextlib.contextmanager
def held(lab, step):
    name = INSIDE.get(lab.runtime, "qemu-system-x86_64") if step == "capture" else "airlock-vault"
    lab.cli("secret", "list", check=True)
    pids = lab.pids(name)
    assert pids
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)


def reach(lab, step):
    if step == "capture":
        wait_until(lambda: captures(lab), "a capture to be begun")
    elif step == "seal":
        wait_until(lambda: lab.pids("airlock-snapshot"), "the capture to be taken")
    else:
        wait_until(lambda: lab.pids("airlock-keeper"), "a keeper to start")


def captures(lab):
    return list(lab.home.glob("*/*/capture*"))


def kill_keeper(lab):
    for pid in lab.pids("airlock-keeper"):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def suspend(box, lab):
    box.do("suspend", "suspended")
    wait_until(lambda: not lab.pids("airlock-keeper"), "its keeper to go")


STEPS = [("checkpoint", "seal"), ("suspend", "capture"), ("suspend", "seal"), ("wake", "load")]


@pytest.mark.parametrize(("verb", "step"), STEPS)
def test_a_new_server_finishes_what_a_killed_one_began(box, server, lab, verb, step):
    if verb == "wake":
        suspend(box, lab)
    with held(lab, step):
        accepted = box.begin(verb)
        reach(lab, step)
        server.kill()
    server.start()
    operation = server.wait(accepted)
    assert operation["state"] == "succeeded", operation
    box.do("wake", "running")
    box.check(memory=box.saves_memory or verb == "checkpoint")


@pytest.mark.parametrize(("verb", "step"), STEPS)
def test_a_killed_keeper_leaves_the_last_good_state(box, lab, verb, step):
    if verb == "wake":
        suspend(box, lab)
        box.good = box.mark()
    before = box.snapshots()
    with held(lab, step):
        accepted = box.begin(verb)
        reach(lab, step)
        kill_keeper(lab)
    assert "keeper" in box.failure(accepted)
    wait_until(lambda: box.view()["state"] in ("failed", "suspended"), "it to settle")
    assert box.snapshots() == before
    wait_until(lambda: not captures(lab), "the plain capture to be removed")
    box.do("start", "running")
    box.check(box.good, memory=box.saves_memory)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(("harm", "word"), [(flip_a_bit, "damaged"), (Path.unlink, "missing")])
def test_a_bad_chunk_is_named_and_an_earlier_state_restores(box, lab, harm, word):
    older = set(lab.home.glob("snapshots/*/chunks/*"))
    box.do("suspend", "suspended")
    for chunk in set(lab.home.glob("snapshots/*/chunks/*")) - older:
        harm(chunk)
    assert word in box.failure(box.begin("wake"))
    assert box.view()["state"] == "suspended"
    box.do("rollback", "running", snapshot_name="good", auto_restart=True)
    box.check(box.good, memory=box.saves_memory)


@pytest.fixture
def small_disks(lab, monkeypatch):
    """
    For one test, the state folder is a copy on a tmpfs, with its snapshots on another. Call it
    with either, for a context in which that has only a little room.
    """
    if os.geteuid() != 0:
        pytest.skip("needs root, to make a mount namespace")
    script = """
        new=$(mktemp -d "$0.XXXX"); mount -t tmpfs -o mode=700 home "$new"
        tar -C "$0" --exclude='*.sock' --exclude=./snapshots -cSf - . | tar -C "$new" -xf -
        mount --move "$new" "$0"
        mkdir "$0/snapshots"; mount -t tmpfs -o mode=700 snapshots "$0/snapshots"
        echo; exec cat
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    holder = lab.spawn(["unshare", "--mount", "sh", "-ec", script, lab.home], **pipes)
    assert holder.stdout.readline()
    enter, argv = [machine.need("nsenter"), f"--target={holder.pid}", "--mount"], lab.argv
    monkeypatch.setattr(lab, "argv", lambda *args: [*enter, *argv(*args)])

    @contextlib.contextmanager
    def nearly_full(folder):
        def resize(size):
            subprocess.run([*enter, "mount", "-o", f"remount,size={size}", folder], check=True)

        disk = os.statvfs(f"/proc/{holder.pid}/root{folder}")
        resize((disk.f_blocks - disk.f_bfree) * disk.f_frsize + 2 * MIB)
        yield
        resize("50%")

    yield nearly_full
    holder.communicate()


def test_a_full_disk_fails_the_step_and_loses_nothing(lab, small_disks):
    with serving(lab) as server:
        box = saved_and_changed(server)
        box.change(8 * MIB)
        box.sh("sync")
        for folder in lab.home, lab.home / "snapshots":
            for verb in "checkpoint", "suspend":
                with small_disks(folder):
                    assert_says_full(box.failure(box.begin(verb)))
                assert box.view()["state"] == "running"
                box.check(memory=True)
        assert [snapshot["label"] for snapshot in box.snapshots()] == ["good"]

        suspend(box, lab)
        with small_disks(lab.home):
            assert_says_full(box.failure(box.begin("wake")))
        box.do("wake", "running")
        box.check(memory=box.saves_memory)
        box.delete()


def assert_says_full(error):
    assert "disk is full" in error or "No space left" in error, error
