"""MicroVMs that start from a snapshot or a pool, and what a checkpoint costs."""

import base64
import contextlib
import functools
import json
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

import boot
import machine
import serving
from boot import MARK
from lab import GIB, MIB, PATIENCE, Lab
from machine import Failure
from report import Table, Target
from serving import SANDBOXES, Client

SERVE = ["--runtime=qemu", "--emulate", "--template=small"]  # on KVM, where that works
CHANGE_MIB, SMALL_MIB, LARGE_MIB = 10, 16, 1024
SETTLE_SECONDS = 0.5
# It says when it can be saved, and then waits for a line on the console.
WAIT_THEN_RUN = f"{boot.MOUNT_DISK}echo {MARK}; read x; exec chroot /mnt /bin/echo {MARK}"


class Monitor:
    """QEMU's, set to leave memory out of a migration, since that is in a file."""

    def __init__(self, qemu: boot.BareQemu) -> None:
        qemu.control.settimeout(PATIENCE)
        self.control, self.answers = qemu.control, qemu.control.makefile()
        self.ask("qmp_capabilities")
        shared = {"capability": "x-ignore-shared", "state": True}
        self.ask("migrate-set-capabilities", capabilities=[shared])

    def ask(self, command: str, **arguments: object) -> Any:
        self.control.sendall(json.dumps({"execute": command, "arguments": arguments}).encode())
        for answer in map(json.loads, self.answers):
            if "return" in answer:
                return answer["return"]
            if "error" in answer:
                break
        raise Failure(f"QEMU refused {command}")

    def migrate(self, command: str, uri: str) -> None:
        self.ask(command, uri=uri)
        while (status := self.ask("query-migrate").get("status")) != "completed":
            if status == "failed":
                raise Failure(f"QEMU failed in {command}")
            time.sleep(0.001)


def _bare_restore(lab: Lab) -> Callable[[], float]:
    """Saves a bare machine, and gives what times a restore of it."""
    words, state = boot.copy_machine(lab), lab.folder / "bare/state"
    size = words[words.index("-m") + 1]
    ram = f"memory-backend-file,id=ram,size={size},mem-path={lab.folder}/bare/ram,share="
    words = [*words, "-machine", "memory-backend=ram"]
    words = boot.with_initramfs(words, boot.initramfs(lab, "wait", WAIT_THEN_RUN, boot.DRIVERS))
    may_spawn = [word.replace("spawn=deny", "spawn=allow") for word in words]
    with boot.bare_qemu(lab, [*may_spawn, "-object", f"{ram}on"]) as source:
        source.first_output_ms()
        monitor = Monitor(source)
        monitor.ask("stop")
        monitor.migrate("migrate", f"exec:cat >{state}")

    def restore_ms() -> float:
        argv = [*words, "-object", f"{ram}off", "-incoming", "defer"]
        with state.open("rb") as saved, boot.bare_qemu(lab, argv, saved.fileno()) as qemu:
            monitor = Monitor(qemu)
            monitor.migrate("migrate-incoming", f"fd:{saved.fileno()}")
            monitor.ask("cont")
            print(file=qemu.child.stdin, flush=True)
            return qemu.first_output_ms()

    return restore_ms


def _output_ms(client: Client, sandbox: str, began: float) -> float:
    wanted = base64.b64encode(f"{MARK}\n".encode())
    request = f"POST {SANDBOXES}/{sandbox}/commands"
    client.expect(wanted, request, {"command": ["echo", MARK]})
    return (next(at for at, piece in client.pieces if wanted in piece) - began) * 1000


def _create_ms(client: Client) -> float:
    began = time.perf_counter()
    sandbox = client.call(f"POST {SANDBOXES}", {})["sandbox_id"]
    try:
        return _output_ms(client, sandbox, began)
    finally:
        client.delete(sandbox)


def _compare(lab: Lab, table: Table, subjects: dict[str, Callable[[], float]]) -> None:
    boot.in_turn(1, subjects)  # the first start makes the booted snapshot
    for _ in range(lab.settings.rounds):
        for name, median in boot.in_turn(boot.boots(lab), subjects).items():
            table.add(name, median)


@contextlib.contextmanager
def _measuring(lab: Lab, table: Table, subject: str = "airlock") -> Iterator[None]:
    try:
        boot.prepare(lab)
        yield
    except (Failure, OSError) as failure:
        table.fail(subject, failure)


def restore(lab: Lab) -> Table:
    title = "API: create a microVM, to a command's first output"
    table = Table(title, ["ms"], "bare QEMU's restore", Target(1.25))
    with _measuring(lab, table):
        bare = _bare_restore(lab)
        with serving.server(lab, *SERVE) as (_, key):
            ours = functools.partial(_create_ms, Client(key))
            _compare(lab, table, {"airlock": ours, table.reference: bare})
        table.notes.append(boot.describe(boot.copy_machine(lab)))
    return table


def pool(lab: Lab) -> Table:
    title = "API: the same from a warm pool"
    table = Table(title, ["ms"], "a command in a running one", Target(2))
    taken = 0

    def await_pool() -> None:
        deadline = time.monotonic() + PATIENCE
        while serving.log(lab).count('"pool_added"') <= taken:
            if time.monotonic() > deadline:
                raise Failure(f"the pool was not filled: {serving.log(lab)[-400:]}")
            time.sleep(0.05)
        time.sleep(SETTLE_SECONDS)

    def pooled_ms() -> float:
        nonlocal taken
        await_pool()
        taken += 1
        return _create_ms(client)

    def running_ms() -> float:
        await_pool()
        return _output_ms(client, running, time.perf_counter())

    with _measuring(lab, table), serving.server(lab, *SERVE, "--warm-pool=small=1") as (_, key):
        client = Client(key)
        await_pool()
        running, taken = client.create(), 1
        _compare(lab, table, {"airlock": pooled_ms, table.reference: running_ms})
        client.delete(running)
    return table


def _checkpoint_after(client: Client, sandbox: str, mib: int) -> Any:
    """Writes a new file of random bytes, and gives the snapshot that follows."""
    script = f"head -c {mib * MIB} /dev/urandom >{time.monotonic_ns()} && sync"
    path = f"{SANDBOXES}/{sandbox}"
    client.expect(b'"exit_code":0', f"POST {path}/commands", {"command": ["sh", "-c", script]})
    client.wait(client.call(f"POST {path}:checkpoint", {}))
    return client.call(f"GET {path}/snapshots")["data"][0]


def checkpoint(lab: Lab) -> Table:
    title = f"A microVM's checkpoint after {CHANGE_MIB} MiB of change"
    table = Table(title, ["MiB stored"], "airlock", Target(25, ratio=False))
    with _measuring(lab, table), serving.server(lab, *SERVE) as (_, key):
        client = Client(key)
        sandbox = client.create()
        _checkpoint_after(client, sandbox, CHANGE_MIB)
        for _ in range(lab.settings.rounds):
            snapshot = _checkpoint_after(client, sandbox, CHANGE_MIB)
            table.add("airlock", snapshot["stored_bytes"] / MIB)
        client.delete(sandbox)
    return table


@contextlib.contextmanager
def _state_on_xfs(lab: Lab) -> Iterator[None]:
    image, folder, usual = lab.folder / "xfs.img", lab.folder / "xfs", lab.env["AIRLOCK_HOME"]
    folder.mkdir()
    image.touch()
    os.truncate(image, 8 * GIB)
    lab.run(["mkfs.xfs", "-q", "-m", "reflink=1", image])
    machine.leave_mounts()
    lab.run(["mount", "-o", "loop", image, folder])
    try:
        lab.env["AIRLOCK_HOME"] = str(folder / "state")
        boot.install(lab)
        yield
    finally:
        lab.env["AIRLOCK_HOME"] = usual
        lab.run(["umount", "--lazy", folder])


def _fill(client: Client, sandbox: str, mib: int) -> None:
    """Past the page cache, so that the machines differ in their disks alone."""
    script = (
        f"head -c {MIB} /dev/urandom >seed && for i in $(seq {mib}); do echo seed; done"
        " | xargs cat | dd of=fill bs=1M iflag=fullblock oflag=direct"
    )
    request = f"POST {SANDBOXES}/{sandbox}/commands"
    client.expect(b'"exit_code":0', request, {"command": ["sh", "-c", script]})


def pause(lab: Lab) -> Table:
    small, large = (f"{mib:,} MiB on its disk" for mib in (SMALL_MIB, LARGE_MIB))
    title = "That checkpoint's pause, with the state folder on XFS"
    table = Table(title, ["ms"], small, Target(1.25, subject=large))
    with (
        _measuring(lab, table, large),
        _state_on_xfs(lab),
        serving.server(lab, *SERVE) as (_, key),
    ):
        client = Client(key)
        client.delete(client.create())  # so that both start from the booted snapshot
        held = {small: client.create(), large: client.create()}
        for sandbox, mib in zip(held.values(), (SMALL_MIB, LARGE_MIB), strict=True):
            _fill(client, sandbox, mib)
            _checkpoint_after(client, sandbox, CHANGE_MIB)
        for _ in range(lab.settings.rounds):
            for name, sandbox in held.items():
                table.add(name, _checkpoint_after(client, sandbox, CHANGE_MIB)["pause_ms"])
        for sandbox in held.values():
            client.delete(sandbox)
    return table


PARTS: dict[str, Callable[[Lab], Table]] = {
    "restore": restore,
    "pool": pool,
    "checkpoint": checkpoint,
    "checkpoint-pause": pause,
}
