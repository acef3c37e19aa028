"""Two nodes on one PostgreSQL: what relaying costs, and what each thing asks of the database."""

import contextlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import machine
import postgres
from lab import GIB, Argv, Lab
from machine import Failure
from report import Table, Target
from serving import SANDBOXES, Client

DATABASE, OBJECTS, HOLDER, ENTRY = 8031, 8032, 8033, 8034
IDLE = 100
# One line as each statement ends, so that the time from a lock to its commit can be read off.
LOGGING = ["log_min_duration_statement=0", "log_parameter_max_length=0", "log_line_prefix=%n %p "]
STATEMENT = re.compile(
    r"(?m)^([\d.]+) (\d+) LOG:  duration: \S+ ms  (?:statement|execute \S+): (.*)"
)


@dataclass
class Fleet:
    lab: Lab
    key: str = ""

    def client(self, port: int) -> Client:
        return Client(self.key, port)

    @contextlib.contextmanager
    def node(self, port: int) -> Iterator[None]:
        home = self.lab.folder / f"node-{time.monotonic_ns()}"
        argv: Argv = ["env", f"AIRLOCK_HOME={home}", self.lab.airlock, "serve"]
        argv = [*argv, f"--listen=127.0.0.1:{port}", f"--node-name=n{port}"]
        with self.lab.serve([*argv, "--node-listen=127.0.0.1:0"], port, None):
            self.client(port).send("GET /healthz")
            yield


@contextlib.contextmanager
def _database(lab: Lab, *settings: str) -> Iterator[str]:
    """Its commits are synced, as a real one's are."""
    with tempfile.TemporaryDirectory(prefix="airlock-bench-") as name:
        folder = Path(name)
        postgres.initialise(lab, folder)
        argv: list[str | Path] = [postgres.program("postgres"), "-Ddata", f"-p{DATABASE}"]
        argv += ["-h127.0.0.1", "-k", "", *(f"--{setting}" for setting in settings)]
        with postgres.serve(lab, argv, folder, DATABASE, None):
            yield f"postgres://app:{lab.token}@127.0.0.1:{DATABASE}/postgres"


@contextlib.contextmanager
def _objects(lab: Lab) -> Iterator[str]:
    cache = Path(os.environ.get("AIRLOCK_DEV_CACHE", Path(__file__).parents[1] / ".cache"))
    minio = shutil.which("minio", path=cache / "conda/bin") or "minio"
    folder = lab.folder / f"objects-{time.monotonic_ns()}"
    (folder / "bench").mkdir(parents=True)
    quiet = ["MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off"]
    argv = ["env", *quiet, "MINIO_ROOT_USER=bench", "MINIO_ROOT_PASSWORD=benchmark", minio]
    argv += ["server", "--quiet", f"--address=127.0.0.1:{OBJECTS}", str(folder)]
    with lab.serve(argv, OBJECTS, None):
        yield f"s3://bench:benchmark@bench/kept?endpoint=http://127.0.0.1:{OBJECTS}"


@contextlib.contextmanager
def _fleet(lab: Lab, *settings: str) -> Iterator[Fleet]:
    usual, key = lab.env, lab.folder / "fleet.key"
    key.touch(0o600)
    key.write_text(os.urandom(32).hex())
    with _database(lab, *settings) as database, _objects(lab) as blobs:
        lab.env = usual | {
            "AIRLOCK_BLOBS": blobs,
            "AIRLOCK_DATABASE": database,
            "AIRLOCK_HOME": str(lab.folder / "operator"),
            "AIRLOCK_MASTER_KEY_FILE": str(key),
        }
        try:
            yield Fleet(lab, lab.run([lab.airlock, "key", "create", "bench"]).strip())
        finally:
            lab.env = usual
            machine.end(machine.named("airlock-keeper", "airlock-vault"))


def relay(lab: Lab) -> Table:
    columns = ["A file, down", "A file, up", "A command's output"]
    target = Target(0.5, at_least=True, subject="relayed")
    table = Table("Fleet: a stream through another node, MiB/s", columns, "direct", target)
    size = GIB // (4 if lab.settings.seconds < 4 else 1)
    upload = lab.folder / "upload"
    with upload.open("wb") as sparse:
        sparse.truncate(size)

    def rate(port: int, leaf: str, wanted: int, *options: str | Path) -> float:
        curl: Argv = ["curl", "-fsS", "-o/dev/null", "-w%{size_download} %{size_upload}"]
        curl = [*curl, f"-HAuthorization: Bearer {fleet.key}", f"-HIdempotency-Key: {time.time()}"]
        start = time.perf_counter()
        sizes = lab.run([*curl, *options, f"http://127.0.0.1:{port}{SANDBOXES}/{sandbox}/{leaf}"])
        took = time.perf_counter() - start
        if max(map(int, sizes.split())) < wanted:
            raise Failure(f"{leaf}: only {sizes} bytes")
        return wanted / took / (1 << 20)

    with _fleet(lab) as fleet, fleet.node(HOLDER):
        client = fleet.client(HOLDER)
        sandbox = client.create()
        make = {"command": ["truncate", f"-s{size}", "/tmp/down"]}
        client.expect(b'"exit_code":0', f"POST {SANDBOXES}/{sandbox}/commands", make)
        head = f'{{"command": ["head", "-c{size // 4}", "/dev/zero"]}}'
        command = ["-HAccept: text/event-stream", "--json", head]
        with fleet.node(ENTRY):
            for _ in range(lab.settings.rounds):
                for name, port in ("direct", HOLDER), ("relayed", ENTRY):
                    table.add(
                        name,
                        rate(port, "files?path=/tmp/down", size),
                        rate(port, "files?path=/tmp/up", size, "-T", upload),
                        rate(port, "commands", size // 4, *command),
                    )
        client.delete(sandbox)
    return table


class Meter:
    """Reads the database's log."""

    def __init__(self, lab: Lab) -> None:
        self.lab, self.log = lab, lab.folder / f"{DATABASE}.log"

    def _written(self) -> int:
        query = "-cSELECT pg_current_wal_insert_lsn() - '0/0'"
        psql = postgres.program("psql")
        return int(self.lab.run([psql, "-XAt", query, self.lab.env["AIRLOCK_DATABASE"]]))

    def measure(self, work: Callable[[], object]) -> tuple[list[float], float]:
        """Statements, turns at writing, ms of those, and KiB of log; then seconds."""
        written = self._written()
        offset, start = self.log.stat().st_size, time.perf_counter()
        work()
        took = time.perf_counter() - start
        statements = STATEMENT.findall(self.log.read_bytes()[offset:].decode())
        locked: dict[str, float] = {}
        turns = []
        for at, backend, text in statements:
            if "pg_advisory_xact_lock(" in text:
                locked[backend] = float(at)
            elif text.startswith(("COMMIT", "ROLLBACK")) and backend in locked:
                turns.append(float(at) - locked.pop(backend))
        logged = (self._written() - written) / 1024
        return [len(statements), len(turns), 1000 * sum(turns), logged], took


def load(lab: Lab) -> Table:
    columns = ["Statements", "Turns at writing", "Their ms", "KiB logged"]
    table = Table("Fleet: the load on the database", columns, "create and delete")
    runs, seconds = lab.settings.runs, 5 * lab.settings.seconds
    with _fleet(lab, *LOGGING) as fleet, fleet.node(HOLDER):
        meter, client = Meter(lab), fleet.client(HOLDER)
        client.call(f"GET {SANDBOXES}")  # a connection that has asked nothing is soon closed
        time.sleep(2)  # for what a node does once

        def idle(name: str) -> list[float]:
            figures, took = meter.measure(lambda: time.sleep(seconds))
            table.add(name, *(figure / took for figure in figures))
            return [figure / took for figure in figures]

        def each(name: str, work: Callable[[], object], nodes: int = 1) -> None:
            work()
            figures, took = meter.measure(lambda: [work() for _ in range(runs)])
            net = (max(0, f - nodes * took * b) for f, b in zip(figures, base, strict=True))
            table.add(name, *(figure / runs for figure in net))

        def do(*verbs: str) -> None:
            for verb in verbs:
                client.wait(client.call(f"POST {SANDBOXES}/{held[0]}:{verb}", {}))

        def run(through: Client) -> None:
            path = f"POST {SANDBOXES}/{held[0]}/commands"
            through.expect(b"aGkK", path, {"command": ["echo", "hi"]})

        base = idle("an empty node, a second")
        held = [client.create() for _ in range(IDLE)]
        idle(f"with {IDLE} idle sandboxes, a second")
        each("create and delete", lambda: client.delete(client.create()))
        each("a command", lambda: run(client))
        each("a checkpoint", lambda: do("checkpoint"))
        each("suspend and wake", lambda: do("suspend", "wake"))
        with fleet.node(ENTRY):
            entry = fleet.client(ENTRY)
            each("a command, relayed", lambda: run(entry), nodes=2)
            lab.run([lab.airlock, "node", "drain", f"n{ENTRY}"])
            each("create and delete, relayed", lambda: entry.delete(entry.create()), nodes=2)
    table.notes.append("The rows for operations leave out what the nodes would have done anyway.")
    return table


PARTS: dict[str, Callable[[Lab], Table]] = {"fleet-relay": relay, "fleet-load": load}
