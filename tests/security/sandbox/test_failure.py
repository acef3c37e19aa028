"""A failure to isolate stops the run, whichever step fails and wherever the keeper dies."""

import collections
import os
import re

import pytest

from support import PATIENCE, hosts, machine, wait_until

pytestmark = pytest.mark.each_user

STEPS = [
    *["clone", "setsid", "unshare", "sethostname", "bind", "setresgid", "setresuid"],
    *["mount", "open_tree", "mount_setattr", "move_mount", "fsmount", "pivot_root", "umount2"],
    *["prctl", "capset", "seccomp", "close_range"],
]


class Tracer:
    """Runs a command that leaves a file behind, while strace tampers with system calls."""

    def __init__(self, airlock):
        self.airlock, self.strace = airlock, machine.need("strace")
        self.proof, self.trace = airlock.work / "ran", airlock.work / "trace"

    def run(self, *tampering):
        options = [f"--mount={self.airlock.folder}:/m:rw", "--pids=50"]
        argv = self.airlock.argv("run", *options, "--", "touch", "/m/work/ran")
        self.proof.unlink(missing_ok=True)
        strace = [self.strace, "--follow-forks", f"--output={self.trace}", *tampering]
        # The leak check needs to trace the process itself.
        child = self.airlock.spawn([*strace, *argv], env={"ASAN_OPTIONS": "detect_leaks=0"})
        return child.wait(PATIENCE), self.proof.exists()

    def calls_of_first_process(self):
        """How often it makes each call before it becomes the guest."""
        assert self.run() == (0, True)
        lines = re.findall(r"^(\d+) +(\w+)\(", self.trace.read_text(), re.MULTILINE)
        (first,) = (pid for pid, call in lines if call == "pivot_root")
        calls = [call for pid, call in lines if pid == first]
        return collections.Counter(calls[: calls.index("execve")])


def test_any_step_that_fails_stops_the_run(airlock):
    tracer = Tracer(airlock)
    counts = tracer.calls_of_first_process() + collections.Counter(["clone"])
    assert {step for step in STEPS if counts[step] == 0} <= {"setresgid", "setresuid"}
    for step in STEPS:
        count = counts[step]
        for nth in range(1, count + 1) if count <= 4 else [1, count - 2, count - 1, count]:
            calls = "clone,clone3" if step == "clone" else step
            tampering = [f"--trace={calls}", f"--inject={calls}:error=EIO:when={nth}"]
            assert tracer.run(*tampering) == (125, False), f"call {nth} of {step}"
    assert os.listdir(airlock.home / "live") == []


@pytest.mark.parametrize("nth", [1, 2])
def test_without_its_network_rules_nothing_runs(airlock, nth):
    tampering = ["--trace=sendto", f"--inject=sendto:error=EOPNOTSUPP:when={nth}"]
    assert Tracer(airlock).run(*tampering) == (125, False)


def test_a_keeper_killed_while_starting_leaves_nothing(airlock):
    # It is killed as it begins to wait, and strace returns only when all have gone.
    tampering = ["--trace=recvmsg", "--inject=recvmsg:signal=KILL:when=1"]
    assert Tracer(airlock).run(*tampering) == (-9, False)
    wait_until(lambda: not airlock.pids("airlock-keeper") + airlock.pids("airlock-guest"))
    airlock.run("true", check=True)
    assert os.listdir(airlock.home / "live") == []


def test_a_runtime_is_never_swapped_for_another(airlock):
    for option in ["--runtime=firecracker", "--template=absent"]:
        done = airlock.sh("echo ran", option)
        assert (done.returncode, done.stdout) == (125, "")
        assert option.partition("=")[2] in done.stderr


def test_a_container_that_masks_proc_is_explained(airlock):
    hosts.with_mounts(airlock, "mount --bind /dev/null /proc/uptime")
    done = airlock.sh("echo ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert "/proc to be unmasked" in done.stderr
