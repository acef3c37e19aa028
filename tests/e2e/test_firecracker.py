"""What the contract suite leaves out, on a real Firecracker and a KVM that works."""

import os
import re
import signal
from pathlib import Path

import pytest

from support import PATIENCE, SLOW, hosts, machine, runtimes, wait_until

pytestmark = [pytest.mark.vm, pytest.mark.timeout(300 * SLOW)]


@pytest.fixture(autouse=True, scope="module")
def asked_for(pytestconfig):
    if "firecracker" not in (pytestconfig.getoption("runtimes") or ""):
        pytest.skip("needs a real Firecracker: ./dev test firecracker")


@pytest.fixture
def lab(stage, account, resolver, python_root, prepared_kernel):
    with runtimes.lab(stage, account, resolver) as made:
        made.use("firecracker", python_root, lambda: prepared_kernel)
        made.env["AIRLOCK_FIRECRACKER"] = str(made.options[-1])
        made.options.clear()
        yield made
        made.finish()


@pytest.mark.each_user
def test_it_is_jailed_and_its_death_fails_the_sandbox(lab):
    sandbox = lab.start()
    (pid,) = lab.pids("firecracker")
    root, jailed = Path(f"/proc/{pid}/root"), lab.uid == 0
    assert (root / "firecracker.pid").exists() == jailed  # the jailer's mark
    assert (root / "usr").exists() != jailed
    threads = [hosts.status_of(thread) for thread in os.listdir(f"/proc/{pid}/task")]
    ours = [status for status in threads if status["Name"][0].startswith(("fc_", "firecracker"))]
    assert len(ours) >= 3
    for status in ours:
        assert (status["Seccomp"], status["CapEff"]) == (["2"], ["0" * 16])
        assert "0" not in status["Uid"]

    (block_form,) = (path for path in lab.home.glob("templates/**/*.ext4"))
    assert (root / "root.ext4").samefile(block_form)
    assert not list(lab.home.glob("live/*/firecracker*"))

    second = "socket.socket(socket.AF_VSOCK).connect_ex((socket.VMADDR_CID_HOST, 1024))"
    assert sandbox.eval(second) != 0

    os.kill(pid, signal.SIGKILL)
    assert sandbox.process.wait(PATIENCE) == 125
    assert "irecracker was killed by signal 9" in sandbox.stderr
    assert lab.live() == []


@pytest.mark.each_user
def test_it_dies_with_a_keeper_that_is_killed_while_it_boots(lab):
    keeper = lab.popen("run", "--", "true")
    (pid,) = wait_until(lambda: lab.pids("firecracker"), "Firecracker")
    keeper.kill()
    wait_until(lambda: not machine.alive(pid), "Firecracker to end")


def test_its_own_complaint_is_passed_on(lab):
    current = lab.home / "kernel/current"
    whole = current.readlink()
    current.unlink()
    lab.mkdir(current)
    for name in "format", "modules.cpio":
        lab.write(current / name, (whole / name).read_bytes())
    lab.write(current / "vmlinux", "junk")
    done = lab.run("true")
    assert done.returncode == 125
    assert re.search("PUT /actions: .*[Kk]ernel", done.stderr)


def test_doctor_boots_both_vmms_and_auto_prefers_firecracker(lab):
    machine.need("qemu-system-x86_64")
    del lab.env["AIRLOCK_RUNTIME"]
    report = lab.cli("doctor", check=True).stdout
    for name in "qemu", "firecracker":
        assert re.search(f"^ok +{name} .*booted a guest on KVM", report, re.M)
    assert lab.run("true", check=True).stderr == "airlock: using the firecracker runtime\n"

    del lab.env["AIRLOCK_FIRECRACKER"]
    lab.env["PATH"] = "/usr/bin:/usr/sbin"
    done = lab.sh("cat /sys/devices/system/clocksource/*/available_clocksource", check=True)
    assert done.stderr == "airlock: using the qemu runtime\n"
    assert "kvm-clock" in done.stdout
