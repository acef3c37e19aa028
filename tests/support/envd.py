"""envd's protocol with no SDK, for what an SDK would never send or show."""

import base64
import contextlib
import json
import struct
from pathlib import Path

from support.sessions import b64

STREAM = {"content-type": "application/connect+json"}


def envelope(message, flags=0):
    text = json.dumps(message).encode()
    return struct.pack(">BI", flags, len(text)) + text


def as_user(name):
    return {"authorization": "Basic " + b64(f"{name}:")}


def _messages(response):
    """The last is the end frame's."""
    held = b""
    for piece in response.iter_raw():
        held += piece
        while len(held) >= 5 and len(held) >= (end := 5 + int.from_bytes(held[1:5])):
            message = json.loads(held[5:end])
            yield message.get("event", message)
            held = held[end:]


def output(events, stream="stdout"):
    return b"".join(base64.b64decode(e.get("data", {}).get(stream, "")) for e in events)


def code(response):
    return response.status_code, response.json()["code"]


class Envd:
    """A new sandbox, and a client of its envd."""

    def __init__(self, e2b, **body):
        self.e2b, self.sandbox = e2b, e2b.create(**body)
        self.id, self.http = self.sandbox["sandboxID"], e2b.envd(self.sandbox)

    def server_peak(self):
        """The most memory that the server has had, in bytes."""
        status = Path(f"/proc/{self.e2b.server.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024

    def process(self, method, **message):
        return self.http.post(f"/process.Process/{method}", json=message)

    def files(self, method, headers=None, **message):
        return self.http.post(f"/filesystem.Filesystem/{method}", json=message, headers=headers)

    def upload(self, path, content, headers=None, **query):
        headers = {"content-type": "application/octet-stream"} | (headers or {})
        params = {"path": path, **query}
        return self.http.post("/files", params=params, content=content, headers=headers)

    def download(self, path, **headers):
        return self.http.get("/files", params={"path": path}, headers=headers)

    @contextlib.contextmanager
    def stream(self, path, message, headers=None):
        body = envelope(message) if isinstance(message, dict) else message
        with self.http.stream("POST", path, content=body, headers=STREAM | (headers or {})) as got:
            assert got.status_code == 200, got.read()
            yield _messages(got)

    def start(self, script, headers=None, process=None, program="/bin/sh", **fields):
        config = {"cmd": program, "args": ["-c", script]} | (process or {})
        return self.stream("/process.Process/Start", {"process": config, **fields}, headers)

    def connect(self, **selector):
        return self.stream("/process.Process/Connect", {"process": selector})

    def run(self, script, **keywords):
        with self.start(script, stdin=False, **keywords) as events:
            return list(events)

    def sh(self, script, **keywords):
        events = self.run(script, **keywords)
        assert events[-2]["end"]["exitCode"] == 0, output(events, "stderr")
        return output(events).decode()

    def send(self, text, **selector):
        return self.process("SendInput", process=selector, input={"stdin": b64(text)})
