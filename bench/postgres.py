"""Select-only pgbench through the gateway and through PgBouncer, both with TLS to the server."""

import contextlib
import os
import pwd
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import machine
import proxies
from lab import HOST, PATIENCE, Lab
from machine import Failure
from proxies import Proxy
from report import Table, Target, number

SERVER_PORT, PGBOUNCER_PORT = 8021, 8022
CLIENTS = 1, 8
ENCRYPTED = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"


def program(name: str) -> str:
    """Debian keeps the server's off PATH, and wraps the clients in a script that reads /etc."""
    return str(max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=name))


def _owner() -> dict[str, Any]:
    """Neither server will run as root."""
    nobody = pwd.getpwnam("nobody")
    return {} if os.geteuid() else {"user": nobody.pw_uid, "group": nobody.pw_gid}


@contextlib.contextmanager
def serve(
    lab: Lab, argv: list[str | Path], folder: Path, port: int, core: int | None
) -> Iterator[int]:
    log = lab.folder / f"{port}.log"
    with log.open("w") as output:
        child = lab.spawn(argv, core, cwd=folder, stdout=output, stderr=output, **_owner())
    ready = [program("pg_isready"), "-q", "-h127.0.0.1", f"-p{port}", "-Uapp", "-dpostgres"]
    try:
        deadline = time.monotonic() + PATIENCE
        while lab.spawn(ready).wait() != 0:
            if child.poll() is not None or time.monotonic() > deadline:
                raise Failure(f"{argv[0]} did not start: {log.read_text().strip()}")
            time.sleep(0.05)
        yield child.pid
    finally:
        child.send_signal(signal.SIGQUIT)
        child.wait()


def initialise(lab: Lab, folder: Path) -> None:
    shutil.copy(lab.ca, folder)
    Path(shutil.copy(lab.folder / "server.pem", folder)).chmod(0o600)
    (folder / "password").write_text(lab.token)
    lab.configure("pgbouncer.ini", folder, folder=folder, origin=SERVER_PORT, port=PGBOUNCER_PORT)
    if owner := _owner():
        for path in [folder, *folder.iterdir()]:
            shutil.chown(path, **owner)
    argv = [
        program("initdb"),
        "--no-sync",
        "-Uapp",
        "--pwfile=password",
        "-Ascram-sha-256",
        "data",
    ]
    initdb = lab.spawn(argv, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, **owner)
    errors = initdb.communicate()[1]
    if initdb.returncode != 0:
        raise Failure(f"initdb failed: {errors}")


@contextlib.contextmanager
def _servers(lab: Lab) -> Iterator[int]:
    """Gives PgBouncer's pid."""
    with tempfile.TemporaryDirectory(prefix="airlock-bench-") as name:
        folder = Path(name)
        initialise(lab, folder)
        argv: list[str | Path] = [program("postgres"), "-Ddata", "-F", "-l", f"-p{SERVER_PORT}"]
        argv += [
            "-h127.0.0.1",
            "-k",
            "",
            *(f"--ssl-{x}-file=../server.pem" for x in ("cert", "key")),
        ]
        bouncer: list[str | Path] = ["pgbouncer", "pgbouncer.ini"]
        with (
            serve(lab, argv, folder, SERVER_PORT, lab.origin_core),
            serve(lab, bouncer, folder, PGBOUNCER_PORT, lab.proxy_core) as pid,
        ):
            yield pid


@contextlib.contextmanager
def _proxies(lab: Lab) -> Iterator[dict[str, Proxy]]:
    url = f"postgresql://app:{lab.token}@127.0.0.1:{SERVER_PORT}/postgres"
    lab.run([lab.airlock, "postgres", "add", "db", "--host", HOST], url)
    run = [str(lab.airlock), "run", "--with", "db", "--upstream-ca", str(lab.ca), "--"]
    with (
        _servers(lab) as bouncer,
        proxies.open_shell(lab, run, "", lab.proxy_core) as inside,
        proxies.open_shell(lab, [], "") as outside,
    ):
        where = "postgresql://app@{}/postgres?sslmode=disable".format
        both = {
            "airlock": Proxy(where(f"{HOST}:{SERVER_PORT}"), [inside.pid], inside),
            "PgBouncer": Proxy(where(f"127.0.0.1:{PGBOUNCER_PORT}"), [bouncer], outside),
        }
        for name, proxy in both.items():
            if proxy.sh(f'{program("psql")} -XAtc "{ENCRYPTED}" "$URL"') != "t":
                raise Failure(f"{name} does not use TLS to the server")
        both["airlock"].pids.extend(machine.named("airlock-gateway", "airlock-vault"))
        both["airlock"].sh(f'{program("pgbench")} --initialize --quiet "$URL"')
        yield both


def _load(lab: Lab, proxy: Proxy, clients: int) -> tuple[float, float]:
    """Transactions a second, and the proxy's microseconds of CPU for each."""
    before = machine.cpu_seconds(proxy.pids)
    options = f"--select-only --no-vacuum --client={clients} --time={lab.settings.seconds}"
    output = proxy.sh(f'{program("pgbench")} {options} "$URL"')
    spent = machine.cpu_seconds(proxy.pids) - before
    found = re.search(r"actually processed: (\d+).*^tps = ([\d.]+)", output, re.S | re.M)
    if not found or int(found[1]) == 0:
        raise Failure(f"pgbench said: {output}")
    return float(found[2]), spent * 1e6 / int(found[1])


def postgres(lab: Lab) -> Table:
    title, columns = "Select-only pgbench", [f"Transactions a second, -c {n}" for n in CLIENTS]
    table = Table(title, columns, "PgBouncer", Target(1, at_least=True))
    cpu = Table(title, columns, "PgBouncer")
    with _proxies(lab) as both:
        for _ in range(lab.settings.rounds):
            for name, proxy in both.items():
                rates, costs = zip(*(_load(lab, proxy, n) for n in CLIENTS), strict=True)
                table.add(name, *rates)
                cpu.add(name, *costs)
    for name in both:
        figures = (number(cpu.figure(name, column) or 0) for column in range(len(CLIENTS)))
        table.notes.append(f"{name} spends {' and '.join(figures)} µs of CPU on a transaction.")
    table.notes.append(
        f"{lab.run(['pgbouncer', '--version']).splitlines()[0]}, pooling by session."
    )
    return table
