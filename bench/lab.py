"""What every benchmark shares: a folder, certificates, a made-up token and the origin server."""

import contextlib
import http.server
import os
import socket
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import machine
import texts
from machine import Failure

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
HOST = "api.example.com"
# Ports are fixed, because the network namespace is ours alone.
ORIGIN_HTTP1, ORIGIN_HTTP2, SINK = 8001, 8002, 8003
# Slower than a proxy, so that its buffers fill.
SLOW_BYTES_A_SECOND = 256 * MIB
PATIENCE = 300

Argv = Sequence[str | Path]


@dataclass(frozen=True)
class Settings:
    build: Path
    rounds: int
    seconds: int  # of each round of load
    runs: int  # in each round of a timed command
    peers: frozenset[str]
    profile: Path | None


class Sink(http.server.BaseHTTPRequestHandler):
    """Behind the origin, reads uploads slowly and answers with their length."""

    def do_PUT(self) -> None:
        length, count, start = int(self.headers["content-length"]), 0, time.monotonic()
        while count < length and (data := self.rfile.read(min(MIB, length - count))):
            count += len(data)
            time.sleep(max(0, start + count / SLOW_BYTES_A_SECOND - time.monotonic()))
        self.send_response_only(200 if count == length else 400)
        self.send_header("content-length", "0")
        self.end_headers()


class Lab:
    """Commands run in `public`, which sandboxes are shown too. It holds no token."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        self.settings, self.folder, self.public = settings, folder, folder / "public"
        self.airlock = settings.build / "airlock"
        cores = sorted(os.sched_getaffinity(0))
        self.client_core, self.proxy_core = cores[0], cores[-1]
        self.origin_core = cores[1] if len(cores) > 2 else cores[0]
        self.token, self.texts = texts.tokens(1)[0], texts.samples(512 * KIB)
        self.env = {
            "AIRLOCK_HOME": str(folder / "state"),
            "HOME": str(folder / "home"),
            "PATH": os.environ["PATH"] + ":/usr/sbin",
        }
        for name in ("public", "home", "www"):
            (folder / name).mkdir()
        (folder / "www/small").write_bytes(self.texts["JSON"][:KIB])
        (folder / "www/bulk").write_bytes((b"".join(self.texts.values()) * 11)[: 16 * MIB])
        for path in (folder / "www/huge", self.public / "huge"):
            with path.open("wb") as sparse:
                sparse.truncate(GIB)
        self.tls_settings = self.configure("openssl.cnf", self.public)
        self.configure("summary.lua", self.public)
        self._make_certificates()

    def configure(self, name: str, folder: Path | None = None, /, **values: object) -> Path:
        """Copies a file from conf/, with each @NAME@ filled in."""
        text = (Path(__file__).with_name("conf") / name).read_text()
        for key, value in {"lab": self.folder, "host": HOST, "token": self.token, **values}.items():
            text = text.replace(f"@{key.upper()}@", str(value))
        path = (folder or self.folder) / name
        path.write_text(text)
        return path

    def _make_certificates(self) -> None:
        """On P-256, like those of a sandbox."""
        new = ["openssl", "req", "-x509", "-days", "2", "-noenc", "-newkey", "ec"]
        new += ["-pkeyopt", "ec_paramgen_curve:P-256"]
        self.ca, ca_key = self.public / "ca.pem", self.folder / "ca.key"
        self.run([*new, "-subj", "/CN=Benchmark CA", "-keyout", ca_key, "-out", self.ca])
        leaf = ["-subj", f"/CN={HOST}", "-CA", str(self.ca), "-CAkey", str(ca_key)]
        leaf += ["-addext", f"subjectAltName=DNS:{HOST},IP:127.0.0.1"]
        leaf += ["-addext", "basicConstraints=CA:FALSE"]
        (self.folder / "server.pem").write_text(self.run([*new, *leaf, "-keyout", "-"]))

    def run(self, argv: Argv, stdin: str = "") -> str:
        """Runs a command to its end, and returns its output."""
        pipe = subprocess.PIPE
        child = self.spawn(argv, stdin=pipe, stdout=pipe, stderr=pipe)
        try:
            output, errors = child.communicate(stdin, PATIENCE)
        except subprocess.TimeoutExpired:
            child.kill()
            output, errors = child.communicate()
        if child.returncode != 0:
            raise Failure(f"{Path(argv[0]).name} ended with {child.returncode}: {errors.strip()}")
        return output

    def spawn(self, argv: Argv, core: int | None = None, **keywords: Any) -> subprocess.Popen[str]:
        def prepare() -> None:
            machine.die_with_parent()
            if core is not None:
                os.sched_setaffinity(0, {core})

        keywords = {"env": self.env, "cwd": self.public, "stdin": subprocess.DEVNULL, **keywords}
        try:
            return subprocess.Popen(argv, text=True, preexec_fn=prepare, **keywords)
        except FileNotFoundError:
            raise Failure(f"{argv[0]} is missing; ./dev bench installs it") from None

    @contextlib.contextmanager
    def serve(self, argv: Argv, port: int, core: int | None) -> Iterator[int]:
        """Runs a server, on one core if that is given, and gives its pid once it listens."""
        log = self.folder / f"{port}.log"
        env = self.env | {"OPENSSL_CONF": str(self.tls_settings)}
        with log.open("w") as output:
            child = self.spawn(argv, core, env=env, stdout=output, stderr=output)
        try:
            deadline = time.monotonic() + PATIENCE
            while not _listens(port):
                if child.poll() is not None or time.monotonic() > deadline:
                    raise Failure(f"{argv[0]} did not start: {log.read_text().strip()}")
                time.sleep(0.02)
            yield child.pid
        finally:
            child.kill()
            child.wait()

    def nginx(self, name: str, **values: object) -> Argv:
        server = self.configure(name, **values)
        return ["nginx", "-e", "stderr", "-c", self.configure("nginx.conf", server=server)]

    @contextlib.contextmanager
    def origin(self) -> Iterator[None]:
        argv = self.nginx("origin.conf", http1=ORIGIN_HTTP1, http2=ORIGIN_HTTP2, sink=SINK)
        with http.server.ThreadingHTTPServer(("127.0.0.1", SINK), Sink) as sink:
            threading.Thread(target=sink.serve_forever, daemon=True).start()
            try:
                with self.serve(argv, ORIGIN_HTTP1, self.origin_core):
                    yield
            finally:
                sink.shutdown()

    def injecting(self, origin_port: int) -> list[str | Path]:
        """The start of an `airlock run` that adds the token to requests for HOST."""
        self.run([self.airlock, "secret", "set", "token"], self.token)
        return [
            *(self.airlock, "run", "--policy", self.configure("policy.yaml")),
            *("--connect-to", f"{HOST}:443:127.0.0.1:{origin_port}", "--upstream-ca", self.ca),
        ]


def _listens(port: int) -> bool:
    with socket.socket() as sock:
        return sock.connect_ex(("127.0.0.1", port)) == 0
