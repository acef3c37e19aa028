"""Sandboxes made, used and deleted through `airlock serve`."""

import concurrent.futures
import contextlib
import json
import os
import re
import socket
import statistics
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import commands
import machine
from lab import PATIENCE, Argv, Lab
from machine import Failure
from report import Table, Target

PORT = 8004
SANDBOXES = "/v1/sandboxes"
CALLERS = 6
FEW, MANY = 100, 1000
WARM_UP, CYCLES = 2000, 10_000


class Client:
    """As little HTTP as will do, since it shares the cores with what it measures."""

    def __init__(self, key: str, port: int = PORT) -> None:
        self.key = key
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE)
        self.answers = self.socket.makefile("rb")
        self.pieces: list[tuple[float, bytes]] = []  # of the last stream, and when each came

    def _read_body(self, fields: bytes) -> bytes:
        if length := re.search(rb"(?im)^content-length: (\d+)", fields):
            return self.answers.read(int(length[1]))
        body, self.pieces = b"", []
        while size := int(self.answers.readline(), 16):
            piece = self.answers.read(size + 2)[:-2]
            self.pieces.append((time.perf_counter(), piece))
            body += piece
        self.answers.readline()
        return body

    def send(self, request: str, body: object = None, accept: str = "application/json") -> bytes:
        text = "" if body is None else json.dumps(body)
        self.socket.sendall(
            f"{request} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {self.key}\r\n"
            f"Idempotency-Key: {uuid.uuid4()}\r\nAccept: {accept}\r\n"
            f"Content-Length: {len(text)}\r\n\r\n{text}".encode()
        )
        status = self.answers.readline()
        answer = self._read_body(
            b"".join(iter(lambda: self.answers.readline().strip(b"\r\n") + b"\n", b"\n"))
        )
        if not status.startswith(b"HTTP/1.1 2"):
            raise Failure(f"{request}: {status!r} {answer!r}")
        return answer

    def call(self, request: str, body: object = None) -> Any:
        return json.loads(self.send(request, body))

    def expect(self, wanted: bytes, request: str, body: object = None) -> None:
        if wanted not in (events := self.send(request, body, "text/event-stream")):
            raise Failure(f"{request}: {events!r}")

    def wait(self, accepted: Any) -> str:
        self.expect(b"operation.completed", f"GET /v1/operations/{accepted['operation_id']}/events")
        return str(accepted["sandbox_id"])

    def create(self) -> str:
        return self.wait(self.call(f"POST {SANDBOXES}", {}))

    def delete(self, sandbox: str) -> None:
        self.wait(self.call(f"DELETE {SANDBOXES}/{sandbox}"))

    def cycle(self) -> None:
        sandbox = self.call(f"POST {SANDBOXES}", {})["sandbox_id"]
        self.expect(b"aGkK", f"POST {SANDBOXES}/{sandbox}/commands", {"command": ["echo", "hi"]})
        self.delete(sandbox)


@contextlib.contextmanager
def server(lab: Lab, *options: str) -> Iterator[tuple[int, str]]:
    """Gives its pid and a key."""
    key = lab.run([lab.airlock, "key", "create", f"bench-{uuid.uuid4().hex}"]).strip()
    argv: Argv = [lab.airlock, "serve", "--listen", f"127.0.0.1:{PORT}", *options]
    with lab.serve(argv, PORT, None) as pid:
        yield pid, key


def log(lab: Lab) -> str:
    return (lab.folder / f"{PORT}.log").read_text()


def _times_ms(work: Callable[[], object], runs: int) -> Iterator[float]:
    for _ in range(runs):
        start = time.perf_counter()
        work()
        yield (time.perf_counter() - start) * 1000


def _cycles_a_second(key: str, count: int) -> float:
    def work(_: int) -> None:
        client = Client(key)
        for _ in range(-(-count // CALLERS)):
            client.cycle()

    start = time.perf_counter()
    with concurrent.futures.ThreadPoolExecutor(CALLERS) as pool:
        list(pool.map(work, range(CALLERS)))
    return count / (time.perf_counter() - start)


def cycle(lab: Lab) -> Table:
    table = Table("API: create, first output, delete", ["ms"], "bubblewrap", Target(2.5))
    runs = lab.settings.runs
    with server(lab) as (_, key):
        client = Client(key)
        client.cycle()
        subjects = {
            "airlock": lambda: statistics.mean(_times_ms(client.cycle, runs)),
            "bubblewrap": lambda: commands.mean_ms(lab, [*commands.BWRAP, "/bin/echo", "hi"], runs),
        }
        return commands.compare(lab, table, subjects)


def rate(lab: Lab) -> Table:
    target = Target(150, at_least=True, ratio=False, unit="a second")
    table = Table(f"API: those cycles from {CALLERS} callers", ["A second"], "airlock", target)
    with server(lab) as (_, key):
        count = 150 * lab.settings.seconds
        return commands.compare(lab, table, {"airlock": lambda: _cycles_a_second(key, count)})


def _memory_mib(pids: list[int], kind: str) -> float:
    texts = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(int(re.findall(rf"(?m)^{kind}: +(\d+)", text)[0]) for text in texts) / 1024


@contextlib.contextmanager
def _held(client: Client) -> Iterator[Callable[[int], None]]:
    """Gives a function that creates sandboxes until there are so many."""
    held: list[str] = []
    try:
        yield lambda count: held.extend([client.create() for _ in range(count - len(held))])
    finally:
        for sandbox in held:
            client.delete(sandbox)


def idle(lab: Lab) -> Table:
    table = Table(f"API: {MANY:,} idle sandboxes", ["MiB each"], "airlock", Target(1, ratio=False))
    with server(lab) as (_, key), _held(Client(key)) as fill:
        fill(MANY)
        ours = [pid for pid, name in machine.descendants().items() if name.startswith("airlock")]
        table.add("airlock", _memory_mib(ours, "Pss") / MANY)
    return table


def scale(lab: Lab) -> Table:
    few, many = f"{FEW} held", f"{MANY:,} held"
    columns = ["List, ms", "Create, ms"]
    table = Table("API: with many sandboxes", columns, few, Target(2, subject=many))
    runs = lab.settings.runs

    def create_ms() -> float:
        start = time.perf_counter()
        sandbox = client.create()
        took = time.perf_counter() - start
        client.delete(sandbox)
        return took * 1000

    with server(lab) as (_, key), _held(client := Client(key)) as fill:
        for name, count in (few, FEW), (many, MANY):
            fill(count)
            for _ in range(lab.settings.rounds):
                listing = _times_ms(lambda: client.send(f"GET {SANDBOXES}"), runs)
                table.add(
                    name,
                    statistics.mean(listing),
                    statistics.mean(create_ms() for _ in range(runs)),
                )
    return table


def _holdings(lab: Lab, pid: int) -> tuple[int, ...]:
    time.sleep(1)  # for the callers' connections to close
    return (
        len(os.listdir(f"/proc/{pid}/fd")),
        sum(name != "airlock-vault" for name in machine.descendants().values()),
        len(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()),
        len(Path("/proc/self/mountinfo").read_text().splitlines()),
        len(os.listdir(Path(lab.env["AIRLOCK_HOME"]) / "live")),
    )


def leaks(lab: Lab) -> Table:
    before, after = f"after {WARM_UP:,} cycles", f"after {CYCLES:,} more"
    columns = ["The server's own memory, MiB"]
    table = Table("API: what is left behind", columns, before, Target(1.05, subject=after))
    with server(lab) as (pid, key):
        counts = []
        for name, cycles in (before, WARM_UP), (after, CYCLES):
            _cycles_a_second(key, cycles)
            counts.append(_holdings(lab, pid))
            table.add(name, _memory_mib([pid], "Anonymous"))
    told = f"Descriptors, processes, children, mounts and folders: {counts[0]}, then {counts[1]}."
    if counts[0] == counts[1]:
        table.notes.append(told)
    else:
        table.fail(after, told)
    return table


PARTS: dict[str, Callable[[Lab], Table]] = {
    "api": cycle,
    "api-rate": rate,
    "api-idle": idle,
    "api-scale": scale,
    "api-leaks": leaks,
}
