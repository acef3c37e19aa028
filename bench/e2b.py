"""E2B's newest Python SDKs against `airlock serve`, and against a server that does nothing."""

import contextlib
import json
import re
import socketserver
import struct
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import commands
from commands import CACHE
from lab import Lab
from machine import Failure
from report import Table, Target

PORT, IDLE_PORT = 8005, 8006
INTERPRETER = "code-interpreter-v1"
IDLE, FLOOR = "a server that does nothing", "the sum of those two"


def _answer(status: int, kind: str, body: bytes) -> bytes:
    head = f"HTTP/1.1 {status} \r\nContent-Type: {kind}\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


def _envelope(flags: int, message: object) -> bytes:
    text = json.dumps(message).encode()
    return struct.pack(">BI", flags, len(text)) + text


SANDBOX = {"templateID": "t", "sandboxID": "s", "clientID": "c", "envdVersion": "0.6.4"}
EVENTS = [{"start": {"pid": 2}}, {"data": {"stdout": "aGkK"}}, {"end": {"exited": True}}]
STREAM = b"".join(_envelope(0, {"event": event}) for event in EVENTS) + _envelope(2, {})
RESULT = b'{"type":"result","text":"2","is_main_result":true}\n{"type":"end_of_execution"}\n'
ANSWERS = {
    b"/v2/sandboxes": _answer(201, "application/json", json.dumps(SANDBOX).encode()),
    b"/process.Process/Start": _answer(200, "application/connect+json", STREAM),
    b"/execute": _answer(200, "application/x-ndjson", RESULT),
}


class Idler(socketserver.StreamRequestHandler):
    """Reads each request, and sends an answer that is ready."""

    disable_nagle_algorithm = True

    def _skip_body(self, fields: bytes) -> None:
        if length := re.search(rb"(?im)^content-length: (\d+)", fields):
            self.rfile.read(int(length[1]))
        elif re.search(rb"(?im)^transfer-encoding:", fields):
            while len(self.rfile.read(int(self.rfile.readline(), 16) + 2)) > 2:
                pass

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            while line := self.rfile.readline():
                self._skip_body(b"".join(iter(lambda: self.rfile.readline() or b"\r\n", b"\r\n")))
                self.wfile.write(ANSWERS.get(line.split()[1], b"HTTP/1.1 204 \r\n\r\n"))


class IdleServer(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True


@contextlib.contextmanager
def _servers(lab: Lab, what: str) -> Iterator[Callable[[int], float]]:
    """Gives a function that times the SDK against the server on a port."""
    python = CACHE / "e2b-new/bin/python"

    def mean_ms(port: int) -> float:
        url = f"http://127.0.0.1:{port}"
        env = [f"E2B_API_URL={url}", f"E2B_SANDBOX_URL={url}", f"E2B_API_KEY={key}"]
        script = Path(__file__).with_name("e2b_client.py")
        # -P, or this file would be taken for the SDK.
        return float(lab.run(["env", *env, python, "-P", script, what, str(lab.settings.runs)]))

    key = lab.run([lab.airlock, "key", "create", f"bench-e2b-{what}"]).strip()
    options = [f"--listen=127.0.0.1:{PORT}", "--runtime=namespace", "--template-alias=base=host"]
    with (
        lab.serve([lab.airlock, "serve", *options], PORT, None),
        IdleServer(("127.0.0.1", IDLE_PORT), Idler) as idle,
    ):
        threading.Thread(target=idle.serve_forever, daemon=True).start()
        try:
            yield mean_ms
        finally:
            idle.shutdown()


def create_and_run(lab: Lab) -> Table:
    table = Table("E2B's SDK: create, and run a command", ["ms"], FLOOR, Target(1.5))
    bwrap = [*commands.BWRAP, "/bin/echo", "hi"]
    with _servers(lab, "run") as mean_ms:
        subjects = {
            "airlock": lambda: mean_ms(PORT),
            "bubblewrap": lambda: commands.mean_ms(lab, bwrap, lab.settings.runs),
            IDLE: lambda: mean_ms(IDLE_PORT),
        }
        commands.compare(lab, table, subjects)
    for idle, wrapped in zip(table.values(IDLE, 0), table.values("bubblewrap", 0), strict=False):
        table.add(FLOOR, idle + wrapped)
    return table


def run_code(lab: Lab) -> Table:
    table = Table("E2B's SDK: a warm run_code", ["ms"], IDLE)
    try:
        lab.run([lab.airlock, "template", "import", INTERPRETER, CACHE / "interpreter.tar"])
    except Failure as failure:
        table.fail("airlock", failure)
    with _servers(lab, "code") as mean_ms:
        subjects = {"airlock": lambda: mean_ms(PORT), IDLE: lambda: mean_ms(IDLE_PORT)}
        return commands.compare(lab, table, subjects)


PARTS: dict[str, Callable[[Lab], Table]] = {"e2b": create_and_run, "e2b-code": run_code}
