"""Other machines, as airlock would find them, made in namespaces of the test's own."""

import os
import shlex
import subprocess

import pytest

from support import machine

SUBORDINATE_START = 300000


def start_through(airlock, prefix):
    """From now on every command of this test is started by `prefix`, with our own ids."""
    spawn, uid = airlock.spawn, airlock.uid
    become = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
    prefix = [*map(str, prefix), *(become if uid != os.geteuid() else [])]

    def spawn_there(argv, **keywords):
        airlock.uid = os.geteuid()
        try:
            return spawn([*prefix, *argv], **keywords)
        finally:
            airlock.uid = uid

    airlock.spawn = spawn_there


def with_mounts(airlock, script, *namespaces):
    """Runs a shell script before each command, in a mount namespace that only they share."""
    if os.geteuid() != 0:
        pytest.skip("needs root, to make a mount namespace")
    unshare = ["unshare", "--mount", "--propagation=private", *namespaces]
    start_through(airlock, [*unshare, "sh", "-ec", script + '\nexec "$@"', "-"])


def with_files(airlock, files):
    """Each command sees these texts in place of the machine's files."""
    lines = []
    for number, (path, text) in enumerate(files.items()):
        copy = airlock.folder / f"stand-in-{number}"
        copy.write_text(text)
        lines.append(shlex.join(["mount", "--bind", str(copy), path]))
    with_mounts(airlock, "\n".join(lines))


def with_subordinate_ids(airlock, ranges=f"tester:{SUBORDINATE_START}:65536\n"):
    """Gives the test's user an account called tester, and these subordinate ids."""
    machine.need("newuidmap")
    passwd = f"root:x:0:0::/root:/bin/sh\ntester:x:{airlock.uid}:{airlock.uid}::/:/bin/sh\n"
    with_files(airlock, {"/etc/passwd": passwd, "/etc/subuid": ranges, "/etc/subgid": ranges})


def status_of(pid):
    """The fields of /proc/PID/status, each as a list of words."""
    with open(f"/proc/{pid}/status") as lines:
        return {key: value.split() for key, _, value in (line.partition(":") for line in lines)}


def inside(sandbox):
    """The host's pids of a running sandbox's processes, the guest first."""
    guest = sandbox.pid("airlock-guest")
    return [guest, *(process.pid for process in machine.descendants(guest))]


def cgroups_of(pid):
    """The folders of the cgroups that airlock has put a process in."""
    listing = ["findmnt", "--noheadings", "--list", "--types=cgroup,cgroup2", "--output=TARGET"]
    tops = subprocess.run(listing, capture_output=True, text=True).stdout.split()
    with open(f"/proc/{pid}/cgroup") as lines:
        paths = {line.rstrip().split(":", 2)[2] for line in lines if "/airlock-" in line}
    return [top + path for top in tops for path in paths if os.path.isdir(top + path)]
