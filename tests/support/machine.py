"""The machine under the tests: its tools, our network namespace and our processes."""

import contextlib
import ctypes
import fcntl
import functools
import os
import pwd
import shutil
import socket
import struct
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

CLONE_NEWNET = 0x40000000
PR_SET_CHILD_SUBREAPER = 36
SIOCSIFFLAGS = 0x8914
IFF_UP = 1
CHECKOUT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("AIRLOCK_DEV_CACHE", CHECKOUT / ".cache")).resolve()
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"

_libc = ctypes.CDLL(None, use_errno=True)
_first_network = None


def missing(what):
    """Skips for want of a tool. In CI, which installs every tool, fails instead."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"{what} is missing")
    pytest.skip(f"{what} is missing")


def need(command, path=None):
    """The full path of a command that the test cannot do without."""
    conda = shutil.which(command, path=CACHE / "conda/bin")
    return shutil.which(command, path=path) or conda or missing(command)


def leave_network():
    """Moves to a network namespace with nothing but loopback, if we may."""
    global _first_network
    first = os.open("/proc/self/ns/net", os.O_RDONLY)
    if _libc.unshare(CLONE_NEWNET) != 0:
        os.close(first)
        return
    _first_network = first
    with socket.socket() as sock:
        fcntl.ioctl(sock, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def need_own_network():
    """For tests that add addresses or routes, which must never be the machine's."""
    if _first_network is None:
        pytest.skip("needs a network namespace of its own, and so root")


def adopt_orphans():
    """Keeps daemons among our descendants, which is how we know them for ours."""
    assert _libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0


@functools.cache
def ordinary_uid():
    """A uid with no account, no privilege and no subordinate ids."""
    taken = {entry.pw_uid for entry in pwd.getpwall()}
    uid = next(uid for uid in range(42000, 43000) if uid not in taken)
    try:
        subprocess.run(["true"], user=uid, group=uid, extra_groups=[], cwd="/", check=True)
    except OSError as error:
        pytest.skip(f"cannot become uid {uid}: {error}")
    return uid


class Process(NamedTuple):
    pid: int
    parent: int
    name: str  # cut to 15 characters by the kernel
    state: str


def process(pid):
    """None once it is gone."""
    try:
        stat = Path(f"/proc/{pid}/stat").read_text(errors="replace")
    except OSError:
        return None
    name, _, rest = stat.partition("(")[2].rpartition(")")
    state, parent = rest.split()[:2]
    return Process(pid, int(parent), name, state)


def alive(pid):
    """False for a zombie too: orphans are ours to reap, and linger until the test ends."""
    found = process(pid)
    return found is not None and found.state not in "ZX"


def descendants(ancestor=None):
    """Every process below this one or another, zombies included."""
    everyone = [p for n in os.listdir("/proc") if n.isdigit() and (p := process(int(n)))]
    found, parents = [], {ancestor or os.getpid()}
    while children := [p for p in everyone if p.parent in parents]:
        found += children
        parents = {p.pid for p in children}
    return found


def reap(pid):
    with contextlib.suppress(ChildProcessError):
        os.waitpid(pid, os.WNOHANG)
