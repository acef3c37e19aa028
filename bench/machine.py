"""The machine under the benchmarks: a network of our own, our processes and what they use."""

import contextlib
import ctypes
import fcntl
import os
import re
import signal
import socket
import struct
import time
from collections.abc import Iterable
from pathlib import Path

CLONE_NEWNS = 0x20000
CLONE_NEWUSER = 0x10000000
CLONE_NEWNET = 0x40000000
MS_ALL_PRIVATE = 0x44000  # MS_REC | MS_PRIVATE
PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36
SIOCSIFFLAGS = 0x8914
IFF_UP = 1

_libc = ctypes.CDLL(None, use_errno=True)


class Failure(Exception):
    """Something could not be measured."""


def leave_network() -> None:
    """Moves to a network namespace with nothing but loopback. Call it before any thread starts."""
    uid, gid = os.geteuid(), os.getegid()
    if _libc.unshare(CLONE_NEWNET | (CLONE_NEWUSER if uid else 0)) != 0:
        cause = os.strerror(ctypes.get_errno())
        raise Failure(f"cannot make a network namespace: {cause}; see `airlock doctor`")
    if uid:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
        Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
    with socket.socket() as sock:
        fcntl.ioctl(sock, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def leave_mounts() -> None:
    """What is mounted from now on goes when we do."""
    if _libc.unshare(CLONE_NEWNS) != 0 or _libc.mount(None, b"/", None, MS_ALL_PRIVATE, None) != 0:
        raise Failure(f"cannot make a mount namespace: {os.strerror(ctypes.get_errno())}")


def adopt_orphans() -> None:
    """Keeps daemons among our descendants, which is how we know them for ours."""
    _libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def die_with_parent() -> None:
    _libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


def descendants() -> dict[int, str]:
    """The live processes below this one, with their names cut to 15 characters."""
    children: dict[int, dict[int, str]] = {}
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            stat = (path / "stat").read_text(errors="replace")
            name, _, rest = stat.partition("(")[2].rpartition(")")
            state, parent = rest.split()[:2]
            if state != "Z":
                children.setdefault(int(parent), {})[int(path.name)] = name
    found: dict[int, str] = {}
    parents = [os.getpid()]
    while parents:
        below = children.get(parents.pop(), {})
        found |= below
        parents += below
    return found


def named(*names: str) -> list[int]:
    return [pid for pid, name in descendants().items() if name in [n[:15] for n in names]]


def end(pids: Iterable[int]) -> None:
    """Ends processes that we have adopted, and waits for them."""
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, ChildProcessError):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def reap() -> None:
    """bubblewrap leaves a process behind at each run, which comes to us."""
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def cpu_seconds(pids: Iterable[int]) -> float:
    files = (path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(path.read_text().split()[0]) for path in files) / 1e9


def private_mib(pid: int) -> float:
    text = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return sum(map(int, re.findall(r"^Private_(?:Clean|Dirty): +(\d+)", text, re.M))) / 1024


def busy_cores(seconds: float = 0.5) -> float:
    """How much of the machine is in use, while we do nothing."""

    def ticks() -> int:
        user, nice, system, _, _, *rest = map(int, Path("/proc/stat").read_text().split()[1:9])
        return user + nice + system + sum(rest)

    before = ticks()
    time.sleep(seconds)
    return (ticks() - before) / os.sysconf("SC_CLK_TCK") / seconds


def describe() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    system = re.search(r'^PRETTY_NAME="?([^"\n]*)', Path("/etc/os-release").read_text(), re.M)
    return (
        f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else os.uname().machine}), "
        f"{system[1] if system else 'Linux'}, kernel {os.uname().release.split('-')[0]}, "
        f"as {'an ordinary user' if os.geteuid() else 'root'}"
    )
