"""One sandbox of a server, as a client of the API's sessions and files sees it."""

import base64
import contextlib
import json
import socket
import textwrap
from pathlib import Path

from websockets.sync.client import connect

from support import PATIENCE
from support.airlock import PYTHON

MIB = 1 << 20


def b64(data):
    return base64.b64encode(data.encode() if isinstance(data, str) else data).decode()


def bearer(session):
    return {"authorization": f"Bearer {session['attach']['token']}"}


def parse_events(lines):
    """Each event's data, with its `id` if it has one."""
    fields = {}
    for line in lines:
        name, _, value = line.partition(": ")
        if name:
            fields[name] = value
        elif not line and fields:
            event = json.loads(fields["data"])
            assert event.setdefault("type", fields["event"]) == fields["event"]
            yield event | ({"id": int(fields["id"])} if "id" in fields else {})
            fields = {}
    assert not fields, "the stream ended inside an event"


def messages(websocket):
    with contextlib.suppress(StopIteration):
        while True:
            event = json.loads(websocket.recv(PATIENCE))
            yield event
            if event["type"] == "closed":
                return


def types(events):
    return [event["type"] for event in events]


def output(events, stream="stdout"):
    return b"".join(base64.b64decode(e["data_base64"]) for e in events if e["type"] == stream)


def until(events, wanted):
    """Reads up to an event of that type, or until the output holds those bytes."""
    seen = []
    for event in events:
        seen.append(event)
        if wanted in output(seen) if isinstance(wanted, bytes) else event["type"] == wanted:
            return seen
    raise AssertionError(f"no {wanted} in {seen}")


def refusal(response):
    """The status, code and details of an error on either plane."""
    body = response.json()
    assert ("error" in body) == response.url.path.startswith("/v1/sessions/"), body
    error = body.get("error", body)
    return response.status_code, error["code"], {d["key"]: d["value"] for d in error["details"]}


def invalid(field, status=400):
    return status, "invalid_request", {"field": field}


class Box:
    def __init__(self, server, **body):
        self.server, self.api, self.plane = server, server.api, server.client(None)
        self.id = server.create(**body)
        self.path = f"/v1/sandboxes/{self.id}"

    def get(self, leaf, **params):
        response = self.api.get(f"{self.path}/{leaf}", params=params)
        assert response.status_code == 200, response.text
        return response.json()

    def post(self, leaf, key=None, **body):
        headers = {"idempotency-key": key} if key else {}
        return self.api.post(f"{self.path}/{leaf}", json=body, headers=headers)

    def files(self, verb, **body):
        response = self.post(f"files:{verb}", **body)
        assert response.status_code == 200, response.text
        return response.content if verb == "read" else response.json()

    def session(self, leaf, **body):
        response = self.post(leaf, **body)
        assert response.status_code == 201, response.text
        return response.json()

    def command(self, script, **body):
        return self.session("commands", command=["sh", "-c", script], **body)

    def sh(self, script, **fields):
        done = self.server.run(self.id, "sh", "-ec", textwrap.dedent(script), **fields)
        assert done.returncode == 0, done
        return done.stdout

    def background(self, code):
        """Leaves Python code running, once it has printed "ready"."""
        command = self.session("commands", command=[PYTHON, "-uc", textwrap.dedent(code)])
        with self.follow(command) as events:
            until(events, b"ready")

    @contextlib.contextmanager
    def follow(self, session, after=None):
        headers = bearer(session) | ({} if after is None else {"last-event-id": str(after)})
        with self.plane.stream("GET", session["attach"]["events_url"], headers=headers) as response:
            assert response.status_code == 200, response.read()
            assert response.headers["content-type"] == "text/event-stream"
            yield parse_events(response.iter_lines())

    def events(self, session, after=None):
        with self.follow(session, after) as events:
            return list(events)

    def try_events(self, session, headers=None, **params):
        headers = bearer(session) if headers is None else headers
        return self.plane.get(session["attach"]["events_url"], headers=headers, params=params)

    def websocket(self, path, **keywords):
        url = self.server.url.replace("http", "ws", 1) + path
        return connect(url, proxy=None, open_timeout=PATIENCE, max_size=None, **keywords)

    def attach(self, session):
        return self.websocket(session["attach"]["url"], additional_headers=bearer(session))

    def raw(self, line, headers):
        """A connection that has sent a request's head, and reads only when told to."""
        host, _, port = self.server.address.rpartition(":")
        connection = socket.create_connection((host, int(port)), PATIENCE)
        fields = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        connection.sendall(f"{line} HTTP/1.1\r\nhost: localhost\r\n{fields}\r\n".encode())
        return connection

    def peak_memory(self):
        status = Path(f"/proc/{self.server.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024
