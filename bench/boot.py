"""A microVM's boot beside the bare VMM's, and the cost of a start by the template's size."""

import contextlib
import fcntl
import functools
import os
import re
import shutil
import socket
import statistics
import struct
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import machine
from commands import CACHE
from lab import KIB, MIB, PATIENCE, Argv, Lab
from machine import Failure
from report import Table, Target

MARK = "first-output"
QEMU = ["--runtime=qemu", "--emulate", "--cold-boot"]  # on KVM, where that works
APPLETS = "sh echo insmod mount chroot cat dd head seq sync xargs"
LARGE_FILES, LARGE_FILE_BYTES = 16 * KIB, 32 * KIB
TUNSETIFF, IFF_TAP_WITH_HEADER = 0x400454CA, 0x5002

# The least that runs a command of the template's: no network, overlay, limits or guest.
DRIVERS = ["modules/virtio_mmio.ko", "modules/virtio_blk.ko"]
MOUNT_DISK = """
insmod /modules/virtio_mmio.ko
insmod /modules/virtio_blk.ko
mount -t devtmpfs dev /dev
mount -t ext4 -o ro /dev/vda /mnt
"""
FROM_DISK = f"{MOUNT_DISK}exec chroot /mnt /bin/echo {MARK}"
SIGNED = b"~Module signature appended~\n"
FROM_INITRAMFS = f"echo {MARK}"


def _busybox_root(root: Path) -> Path:
    busybox = shutil.which("busybox")
    if busybox is None:
        raise Failure("busybox is missing; ./dev bench installs it")
    (root / "bin").mkdir(parents=True)
    shutil.copy(busybox, root / "bin")
    for name in APPLETS.split():
        (root / "bin" / name).symlink_to("busybox")
    return root


def install(lab: Lab) -> None:
    root = _busybox_root(Path(tempfile.mkdtemp(dir=lab.folder)) / "small")
    lab.run([lab.airlock, "kernel", "install", "--from", CACHE / "kernel.deb"])
    lab.run([lab.airlock, "template", "import", "small", root])


prepare = functools.cache(install)


def _import_large(lab: Lab) -> None:
    root = _busybox_root(lab.folder / "large")
    for number in range(LARGE_FILES):
        folder = root / "data" / str(number // 128)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / str(number)).write_bytes(os.urandom(LARGE_FILE_BYTES))
    lab.run([lab.airlock, "template", "import", "large", root])
    shutil.rmtree(root)


def await_mark(child: subprocess.Popen[str]) -> None:
    assert child.stdout is not None
    timer = threading.Timer(PATIENCE, child.kill)
    timer.start()
    try:
        seen = ""
        while MARK not in seen:
            if not (line := child.stdout.readline()):
                raise Failure(f"it ended with no output of the command's: {seen[-400:]}")
            seen += line
    finally:
        timer.cancel()


def start(lab: Lab, argv: Argv, **keywords: Any) -> subprocess.Popen[str]:
    return lab.spawn(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **keywords)


def _first_output_ms(lab: Lab, argv: Argv, **keywords: Any) -> float:
    began = time.perf_counter()
    with start(lab, argv, **keywords) as child:
        try:
            await_mark(child)
            return (time.perf_counter() - began) * 1000
        finally:
            child.terminate()


def _ours(lab: Lab, template: str, *options: str) -> Callable[[], float]:
    argv: Argv = [lab.airlock, "run", "--template", template, *options, "--", "echo", MARK]
    return functools.partial(_first_output_ms, lab, argv)


@functools.cache
def copy_machine(lab: Lab) -> list[str]:
    """The command line of a QEMU that airlock started, with copies of its files."""
    folder = lab.folder / "bare"
    folder.mkdir()
    argv: Argv = [lab.airlock, "run", "--template=small", *QEMU, "--", "sh", "-c"]
    with start(lab, [*argv, f"echo {MARK}; read x"], stdin=subprocess.PIPE) as child:
        await_mark(child)
        process = Path(f"/proc/{machine.named('qemu-system-x86_64')[0]}")
        words = (process / "cmdline").read_text().split("\0")[:-1]
        for name in "vmlinux", "root.ext4", "disk.ext4":
            lab.run(["cp", "--sparse=always", process / "root" / name, folder])
    return [re.sub(r"(^|file=)/(?=[\w.]+(,|$))", rf"\1{folder}/", word) for word in words]


def initramfs(lab: Lab, name: str, script: str, modules: list[str]) -> Path:
    root = _busybox_root(lab.folder / name)
    (root / "init").write_text(f"#!/bin/sh\n{script}\n")
    (root / "init").chmod(0o755)
    for folder in "dev", "mnt":
        (root / folder).mkdir()
    archive = Path(lab.env["AIRLOCK_HOME"]) / "kernel/current/modules.cpio"
    for module in modules:
        lab.run(["sh", "-ec", 'cd "$1"; busybox cpio -id "$2" <"$3"', "-", root, module, archive])
        # As in our own boot, the kernel spends no time on signatures.
        (root / module).write_bytes((root / module).read_bytes().removesuffix(SIGNED))
    lab.run(["sh", "-ec", 'cd "$1"; find . | busybox cpio -o -H newc >"$1.cpio"', "-", root])
    return root.with_suffix(".cpio")


@dataclass
class BareQemu:
    child: subprocess.Popen[str]
    control: socket.socket
    began: float

    def first_output_ms(self) -> float:
        await_mark(self.child)
        return (time.perf_counter() - self.began) * 1000


@contextlib.contextmanager
def bare_qemu(lab: Lab, words: list[str], *fds: int) -> Iterator[BareQemu]:
    """Gives QEMU a tap and the sockets that its command line names, and more descriptors."""
    stream, control = socket.socketpair(), socket.socketpair()
    with (
        stream[0],
        stream[1],
        control[0],
        control[1],
        open("/dev/net/tun", "r+b", buffering=0) as tap,
    ):
        fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", b"", IFF_TAP_WITH_HEADER))
        ends = {"net": tap.fileno(), "stream": stream[1].fileno(), "control": control[1].fileno()}
        argv = [
            re.sub(r"id=(\w+),fd=\d+", lambda m: f"id={m[1]},fd={ends[m[1]]}", word)
            for word in words
        ]
        began = time.perf_counter()
        # In a session of its own, as ours is: the scheduler shares by session.
        options = {"pass_fds": [*ends.values(), *fds], "start_new_session": True}
        with start(lab, argv, stdin=subprocess.PIPE, **options) as child:
            try:
                yield BareQemu(child, control[0], began)
            finally:
                child.terminate()


def with_initramfs(words: list[str], archive: Path) -> list[str]:
    at = words.index("-initrd") + 1
    return [*words[:at], str(archive), *words[at + 1 :]]


def _bare_ms(lab: Lab, words: list[str], archive: Path) -> float:
    with bare_qemu(lab, with_initramfs(words, archive)) as qemu:
        return qemu.first_output_ms()


def in_turn(runs: int, subjects: dict[str, Callable[[], float]]) -> dict[str, float]:
    """Medians, of runs that alternate so that all meet the same machine."""
    turns = [{name: measure() for name, measure in subjects.items()} for _ in range(runs)]
    return {name: statistics.median(turn[name] for turn in turns) for name in subjects}


def boots(lab: Lab) -> int:
    return max(lab.settings.runs // 6, 2)


def describe(words: list[str]) -> str:
    return "On KVM." if "kvm" in words else "Emulated: KVM boots no guest here."


def boot(lab: Lab) -> Table:
    table = Table("Boot a microVM to a command's first output", ["ms"], "bare QEMU", Target(1.15))
    try:
        prepare(lab)
        words = copy_machine(lab)
        bare = functools.partial(_bare_ms, lab, words)
        subjects: dict[str, Callable[[], float]] = {
            "airlock": _ours(lab, "small", *QEMU),
            "bare QEMU": functools.partial(bare, initramfs(lab, "disk", FROM_DISK, DRIVERS)),
            "bare QEMU, no disk mounted": functools.partial(
                bare, initramfs(lab, "none", FROM_INITRAMFS, [])
            ),
        }
        for _ in range(lab.settings.rounds):
            for name, median in in_turn(boots(lab), subjects).items():
                table.add(name, median)
        table.notes.append(describe(words))
    except (Failure, OSError) as failure:
        table.fail("airlock", failure)
    return table


def templates(lab: Lab) -> Table:
    title = "Start to first output, by the template's size"
    table = Table(title, ["namespace, ms", "qemu, ms"], "small", Target(1.1, subject="large"))
    size = LARGE_FILES * LARGE_FILE_BYTES // MIB
    table.notes.append(
        f"Small is BusyBox alone; large has {size} MiB more, in {LARGE_FILES} files."
    )
    try:
        prepare(lab)
        _import_large(lab)
        columns = [
            (runs, {name: _ours(lab, name, *options) for name in ("large", "small")})
            for runs, options in ((lab.settings.runs, ["--runtime=namespace"]), (boots(lab), QEMU))
        ]
        for _, subjects in columns:
            in_turn(1, subjects)  # the first start derives the template's form
        os.sync()
        for _ in range(lab.settings.rounds):
            medians = [in_turn(runs, subjects) for runs, subjects in columns]
            for name in "large", "small":
                table.add(name, *(column[name] for column in medians))
    except (Failure, OSError) as failure:
        table.fail("large", failure)
    return table
