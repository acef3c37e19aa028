"""A create with the server's database in SQLite, and in a PostgreSQL that syncs each commit."""

import contextlib
import functools
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import commands
import postgres
import serving
from lab import Lab
from report import Table, Target


@contextlib.contextmanager
def _database(lab: Lab) -> Iterator[str]:
    """Gives its URL."""
    port = postgres.SERVER_PORT
    with tempfile.TemporaryDirectory(prefix="airlock-bench-") as name:
        postgres.initialise(lab, Path(name))
        argv: list[str | Path] = [
            postgres.program("postgres"),
            "-Ddata",
            "-h127.0.0.1",
            f"-p{port}",
            "-k",
            "",
        ]
        with postgres.serve(lab, argv, Path(name), port, None):
            yield f"postgres://app:{quote(lab.token, safe='')}@127.0.0.1:{port}/postgres"


def _create_ms(client: serving.Client) -> float:
    start = time.perf_counter()
    sandbox = client.create()
    took = time.perf_counter() - start
    client.delete(sandbox)
    return took * 1000


def _mean_ms(lab: Lab, home: str, database: str) -> float:
    usual = lab.env
    lab.env = usual | {"AIRLOCK_HOME": str(lab.folder / home), "AIRLOCK_DATABASE": database}
    try:
        with serving.server(lab) as (_, key):
            client = serving.Client(key)
            _create_ms(client)
            return statistics.mean(_create_ms(client) for _ in range(lab.settings.runs))
    finally:
        lab.env = usual


def create(lab: Lab) -> Table:
    table = Table("API: a create, by database", ["ms"], "SQLite", Target(2, subject="PostgreSQL"))
    with _database(lab) as url:
        databases = {"PostgreSQL": url, "SQLite": "local"}
        return commands.compare(
            lab,
            table,
            {name: functools.partial(_mean_ms, lab, name, it) for name, it in databases.items()},
        )
