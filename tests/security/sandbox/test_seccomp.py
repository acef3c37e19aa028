"""
The sandbox's system call filter. Each call has arguments that the kernel rejects, so it does
nothing anywhere, and the error tells who refused it.
"""

import ctypes
import errno
import socket
import subprocess
import termios

import pytest

from support import PATIENCE
from support.airlock import PYTHON
from support.sandbox import GuestError

pytestmark = pytest.mark.each_user

CLONE_FS, CLONE_NEWUSER = 0x200, 0x10000000
BAD_TYPE = 0x7000 | socket.SOCK_STREAM
FCHMODAT2 = 452  # the same on every architecture

REFUSED = [
    (errno.EPERM, "unshare", CLONE_NEWUSER | 1),
    (errno.EPERM, "clone", CLONE_NEWUSER | CLONE_FS),
    (errno.ENOSYS, "clone3"),
    (errno.EPERM, "setns", -1),
    (errno.EPERM, "mount"),
    (errno.EPERM, "umount2", 0, -1),
    (errno.EPERM, "open_tree", -1, 0, -1),
    (errno.EPERM, "mount_setattr", -1, 0, -1),
    (errno.EPERM, "chroot"),
    (errno.EPERM, "ioctl", -1, termios.TIOCSTI),
    (errno.EPERM, "ioctl", -1, termios.TIOCSTI | 1 << 32),
    (errno.EPERM, "ioctl", -1, termios.TIOCLINUX),
    (errno.ENOSYS, "keyctl", -1),
    (errno.ENOSYS, "add_key"),
    (errno.ENOSYS, "io_uring_setup"),
    (errno.EPERM, "bpf", -1),
    (errno.EPERM, "perf_event_open", 0, 0, 0, 0, -1),
    (errno.EPERM, "userfaultfd", -1),
    (errno.EAFNOSUPPORT, "socket", socket.AF_VSOCK, BAD_TYPE),
    (errno.EAFNOSUPPORT, "socket", socket.AF_VSOCK | 1 << 32, BAD_TYPE),
    (errno.EAFNOSUPPORT, "socket", socket.AF_PACKET, BAD_TYPE),
    (errno.EAFNOSUPPORT, "socket", socket.AF_ALG, BAD_TYPE),
    (errno.EPROTONOSUPPORT, "socket", socket.AF_INET, BAD_TYPE, socket.IPPROTO_SCTP),
    (errno.EPROTONOSUPPORT, "socket", socket.AF_NETLINK, BAD_TYPE, 12),  # netfilter
    (errno.ENOSYS, FCHMODAT2, -1, 0, 0, -1),  # newer than the filter
]

CALLER = """
import ctypes, sys
libc = ctypes.CDLL(None, use_errno=True)
for line in sys.stdin:
    words = [*map(int, line.split()), 0, 0, 0, 0, 0, 0][:7]
    print(ctypes.get_errno() if libc.syscall(*map(ctypes.c_long, words)) < 0 else 0)
"""


def calls():
    resolve = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name
    for _, call, *args in REFUSED:
        number = resolve(call.encode()) if isinstance(call, str) else call
        yield " ".join(str(int(word)) for word in [number, *args]) + "\n"


@pytest.mark.parametrize("user", ["user", "root"])
def test_the_filter_refuses(airlock, user):
    done = airlock.run(PYTHON, "-c", CALLER, options=["--user", user], input="".join(calls()))
    errors = map(int, done.stdout.split())
    assert [(error, *row[1:]) for error, row in zip(errors, REFUSED, strict=True)] == REFUSED


def test_without_the_filter_the_errors_differ(airlock):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    caller = airlock.spawn([PYTHON, "-c", CALLER], text=True, **pipes)
    errors = map(int, caller.communicate("".join(calls()), PATIENCE)[0].split())
    alike = {row[1] for error, row in zip(errors, REFUSED, strict=True) if error == row[0]}
    # A kernel may lack these, or keep them from ordinary users.
    assert alike <= {"bpf", "io_uring_setup", "userfaultfd", FCHMODAT2}


def test_no_user_namespace_can_be_made(airlock):
    done = airlock.sh("cat /proc/sys/user/max_user_namespaces; unshare --user true", "--user=root")
    assert (done.returncode, done.stdout) == (1, "0\n")


@pytest.mark.parametrize("user", ["user", "root"])
def test_the_network_cannot_be_rearranged(airlock, user):
    sandbox = airlock.start("--user", user)
    for script in [
        "ip link set lo down",
        "ip route flush table local",
        "echo 1 > /proc/sys/net/ipv4/ip_forward",
        f"{PYTHON} -c 'from socket import *; socket().setsockopt(SOL_IP, IP_TRANSPARENT, 1)'",
        f"{PYTHON} -c 'from socket import *; socket(AF_INET, SOCK_RAW, IPPROTO_TCP)'",
    ]:
        complaint = sandbox.sh(script).stderr
        assert "not permitted" in complaint or "Read-only" in complaint, script


@pytest.mark.parametrize(("kind", "port"), [(socket.SOCK_STREAM, 1), (socket.SOCK_DGRAM, 53)])
def test_the_gateways_sockets_cannot_be_taken_over(airlock, kind, port):
    sandbox = airlock.start("--user=root")
    source = """
        thief = socket.socket(type=kind)
        thief.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        thief.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        thief.bind((open("/etc/resolv.conf").read().split()[1], port))
    """
    with pytest.raises(GuestError, match="Address already in use"):
        sandbox.eval(source, kind=int(kind), port=port)


def test_ordinary_programs_are_not_hindered(airlock):
    script = """
        import multiprocessing, os, pty, socket, sqlite3, subprocess, threading
        thread = threading.Thread(target=os.getpid); thread.start(); thread.join()
        with multiprocessing.Pool(2) as pool:
            assert pool.map(abs, [-1, -2]) == [1, 2]
        pty.openpty()
        sqlite3.connect("db").execute("create table t (a)")
        socket.create_server(("", 80)), socket.if_nameindex()
        subprocess.run("echo 'int main(){}' | cc -xc - && ./a.out && awk 1 /dev/null",
                       shell=True, check=True)
        print("done")
    """
    assert airlock.python(script, "--mount=.:/m:rw", check=True).stdout == "done\n"
