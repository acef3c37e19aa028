"""A microVM's boot beside the bare VMM's, and the cost of a start by the template's size."""

import fcntl
import functools
import os
import re
import shutil
import socket
import statistics
import struct
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import machine
from commands import CACHE
from lab import KIB, MIB, PATIENCE, Argv, Lab
from machine import Failure
from report import Table, Target

MARK = "first-output"
QEMU = ["--runtime=qemu", "--emulate", "--cold-boot"]  # on KVM, where that works
LARGE_FILES, LARGE_FILE_BYTES = 16 * KIB, 32 * KIB
TUNSETIFF, IFF_TAP_WITH_HEADER = 0x400454CA, 0x5002

# The least that runs a command of the template's: no network, overlay, limits or guest.
FROM_DISK = f"""
insmod /modules/virtio_mmio.ko
insmod /modules/virtio_blk.ko
mount -t devtmpfs dev /dev
mount -t ext4 -o ro /dev/vda /mnt
exec chroot /mnt /bin/echo {MARK}
"""
SIGNED = b"~Module signature appended~\n"
FROM_INITRAMFS = f"echo {MARK}"


def _busybox_root(root: Path) -> Path:
    busybox = shutil.which("busybox")
    if busybox is None:
        raise Failure("busybox is missing; ./dev bench installs it")
    (root / "bin").mkdir(parents=True)
    shutil.copy(busybox, root / "bin")
    for name in "sh", "echo", "insmod", "mount", "chroot":
        (root / "bin" / name).symlink_to("busybox")
    return root


@functools.cache
def _prepare(lab: Lab) -> None:
    lab.run([lab.airlock, "kernel", "install", "--from", CACHE / "kernel.deb"])
    lab.run([lab.airlock, "template", "import", "small", _busybox_root(lab.folder / "small")])


def _import_large(lab: Lab) -> None:
    root = _busybox_root(lab.folder / "large")
    for number in range(LARGE_FILES):
        folder = root / "data" / str(number // 128)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / str(number)).write_bytes(os.urandom(LARGE_FILE_BYTES))
    lab.run([lab.airlock, "template", "import", "large", root])
    shutil.rmtree(root)


def _await_mark(child: subprocess.Popen[str]) -> None:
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


def _start(lab: Lab, argv: Argv, **keywords: Any) -> subprocess.Popen[str]:
    return lab.spawn(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **keywords)


def _first_output_ms(lab: Lab, argv: Argv, **keywords: Any) -> float:
    began = time.perf_counter()
    with _start(lab, argv, **keywords) as child:
        try:
            _await_mark(child)
            return (time.perf_counter() - began) * 1000
        finally:
            child.terminate()


def _ours(lab: Lab, template: str, *options: str) -> Callable[[], float]:
    argv: Argv = [lab.airlock, "run", "--template", template, *options, "--", "echo", MARK]
    return functools.partial(_first_output_ms, lab, argv)


def _copy_machine(lab: Lab, folder: Path) -> list[str]:
    """The command line of a QEMU that airlock started, with copies of its files."""
    argv: Argv = [lab.airlock, "run", "--template=small", *QEMU, "--", "sh", "-c"]
    with _start(lab, [*argv, f"echo {MARK}; read x"], stdin=subprocess.PIPE) as child:
        _await_mark(child)
        process = Path(f"/proc/{machine.named('qemu-system-x86_64')[0]}")
        words = (process / "cmdline").read_text().split("\0")[:-1]
        for name in "vmlinux", "root.ext4", "disk.ext4":
            lab.run(["cp", "--sparse=always", process / "root" / name, folder])
    return [re.sub(r"(^|file=)/(?=[\w.]+(,|$))", rf"\1{folder}/", word) for word in words]


def _initramfs(lab: Lab, name: str, script: str, modules: list[str]) -> Path:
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


def _bare_ms(lab: Lab, words: list[str], initramfs: Path) -> float:
    stream, control = socket.socketpair(), socket.socketpair()
    with (
        stream[0],
        stream[1],
        control[0],
        control[1],
        open("/dev/net/tun", "r+b", buffering=0) as tap,
    ):
        fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", b"", IFF_TAP_WITH_HEADER))
        fds = {"net": tap.fileno(), "stream": stream[1].fileno(), "control": control[1].fileno()}
        argv = [
            re.sub(r"id=(\w+),fd=\d+", lambda m: f"id={m[1]},fd={fds[m[1]]}", word)
            for word in words
        ]
        argv[argv.index("-initrd") + 1] = str(initramfs)
        # In a session of its own, as ours is: the scheduler shares by session.
        return _first_output_ms(lab, argv, pass_fds=list(fds.values()), start_new_session=True)


def _in_turn(runs: int, subjects: dict[str, Callable[[], float]]) -> dict[str, float]:
    """Medians, of runs that alternate so that all meet the same machine."""
    turns = [{name: measure() for name, measure in subjects.items()} for _ in range(runs)]
    return {name: statistics.median(turn[name] for turn in turns) for name in subjects}


def _boots(lab: Lab) -> int:
    return max(lab.settings.runs // 6, 2)


def boot(lab: Lab) -> Table:
    table = Table("Boot a microVM to a command's first output", ["ms"], "bare QEMU", Target(1.15))
    try:
        _prepare(lab)
        (lab.folder / "bare").mkdir()
        words = _copy_machine(lab, lab.folder / "bare")
        drivers = ["modules/virtio_mmio.ko", "modules/virtio_blk.ko"]
        bare = functools.partial(_bare_ms, lab, words)
        subjects: dict[str, Callable[[], float]] = {
            "airlock": _ours(lab, "small", *QEMU),
            "bare QEMU": functools.partial(bare, _initramfs(lab, "disk", FROM_DISK, drivers)),
            "bare QEMU, no disk mounted": functools.partial(
                bare, _initramfs(lab, "none", FROM_INITRAMFS, [])
            ),
        }
        for _ in range(lab.settings.rounds):
            for name, median in _in_turn(_boots(lab), subjects).items():
                table.add(name, median)
        table.notes.append("On KVM." if "kvm" in words else "Emulated: KVM boots no guest here.")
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
        _prepare(lab)
        _import_large(lab)
        columns = [
            (runs, {name: _ours(lab, name, *options) for name in ("large", "small")})
            for runs, options in ((lab.settings.runs, ["--runtime=namespace"]), (_boots(lab), QEMU))
        ]
        for _, subjects in columns:
            _in_turn(1, subjects)  # the first start derives the template's form
        os.sync()
        for _ in range(lab.settings.rounds):
            medians = [_in_turn(runs, subjects) for runs, subjects in columns]
            for name in "large", "small":
                table.add(name, *(column[name] for column in medians))
    except (Failure, OSError) as failure:
        table.fail("large", failure)
    return table
