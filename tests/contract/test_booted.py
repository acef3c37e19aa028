"""Machines that start from their template's booted snapshot."""

import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import SLOW, hosts, machine, runtimes
from support.dns import Resolver

pytestmark = [pytest.mark.timeout(300 * SLOW), pytest.mark.usefixtures("machine_only")]

RANDOM = "import os; os.urandom(16), open('/proc/sys/kernel/random/boot_id').read()"
# The kernel's log tells one boot from another.
BOOT = "dmesg | head -n 200 | md5sum"


@pytest.fixture(scope="module")
def lab(stage, runtime, python_root, prepared_kernel):
    with Resolver() as dns, runtimes.lab(stage, os.geteuid(), dns) as made:
        made.use(runtime, python_root, lambda: prepared_kernel)
        made.env["AIRLOCK_MEMORY"] = "128M"
        yield made
        made.finish()


def boot_of(lab, *options):
    """Which boot a new sandbox comes from, and what airlock says of booted snapshots."""
    done = lab.sh(BOOT, "--user=root", *options, check=True)
    return done.stdout, re.findall("booted snapshot could not be (.*)", done.stderr)


def snapshots(lab):
    return [key.parent for key in lab.home.glob("booted/*/key")]


@pytest.fixture
def snapshot(lab):
    if not snapshots(lab):
        assert boot_of(lab)[1] == []
    (folder,) = snapshots(lab)
    return folder


def vmm_of(sandbox):
    below = machine.descendants(sandbox.process.pid)
    (pid,) = (p.pid for p in below if p.name.startswith(("qemu", "firecracker")))
    return Path(f"/proc/{pid}")


def test_those_that_start_together_share_one_boot_and_the_stale_go(lab):
    hosts_last_boot = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) - 60
    stale = lab.home / "booted" / "0123456789abcdef"
    stale.mkdir(parents=True)
    (stale / "memory").touch()
    os.utime(stale, (hosts_last_boot, hosts_last_boot))

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: boot_of(lab), range(2))
    assert first == second == (first[0], [])
    assert not stale.exists()

    before = snapshots(lab)
    assert boot_of(lab, "--cold-boot") != first
    assert snapshots(lab) == before


def test_clones_share_memory_that_they_cannot_change_and_nothing_else(lab, snapshot):
    memory = snapshot / "memory"
    before = memory.stat()
    assert before.st_blocks * 512 < before.st_size / 2

    began = time.time()
    one, other = lab.start(), lab.start()
    assert began < one.eval("import time; time.time()") < time.time() + 1
    assert not set(one.eval(RANDOM)) & set(other.eval(RANDOM))
    one.sh("echo mine > /tmp/file; sync")
    assert other.sh("cat /tmp/file").returncode != 0

    for vmm in vmm_of(one), vmm_of(other):
        mapped = [line.split() for line in (vmm / "maps").read_text().splitlines()]
        assert {words[1] for words in mapped if int(words[4]) == before.st_ino} == {"rw-p"}
        assert os.statvfs(vmm / "root/memory").f_flag & os.ST_RDONLY
        for fd in (vmm / "fd").iterdir():
            assert not (fd.samefile(memory) and fd.lstat().st_mode & 0o200)
    assert (one.stop(), other.stop()) == (0, 0)
    assert memory.stat().st_mtime_ns == before.st_mtime_ns


def restamp(field, value):
    def change(snapshot):
        stamp = snapshot / "stamp"
        stamp.write_text(re.sub(f"(?m)^{field} .*", f"{field} {value}", stamp.read_text()))

    return change


def cut_short(snapshot):
    (snapshot / "machine").chmod(0o600)
    os.truncate(snapshot / "machine", 1000)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (restamp("version", "0.9"), "taken by .* 0.9, and this is"),
        pytest.param(
            restamp("processor", "Z80"), "on the processor Z80, and", marks=pytest.mark.soak
        ),
        pytest.param(cut_short, "QEMU|irecracker", marks=pytest.mark.soak),
    ],
    ids=["vmm", "processor", "damage"],
)
def test_one_that_will_not_do_is_named_and_dropped(lab, snapshot, spoil, cause):
    spoil(snapshot)
    (said,) = boot_of(lab)[1]
    assert re.search(cause, said)
    assert snapshots(lab) == []


def test_one_that_cannot_be_kept_costs_the_sandbox_nothing(lab, monkeypatch):
    folder = lab.home / "booted"
    folder.mkdir(exist_ok=True)
    monkeypatch.setattr(lab, "spawn", lab.spawn)  # put back afterwards
    hosts.with_mounts(lab, f"mount -t tmpfs -o size=4m,mode=700 small {folder}")
    (said,) = boot_of(lab)[1]
    assert re.match("made: .*No space left", said)
