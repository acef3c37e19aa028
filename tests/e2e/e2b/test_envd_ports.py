"""Port URLs."""

import contextlib
import hashlib
import os
import resource
import socket

from websockets.sync.client import connect

from support import PATIENCE, wait_until
from support.envd import Envd, code, output
from support.sessions import MIB

SITE = r"""
import base64, hashlib, http.server, json, sys

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if key := self.headers["sec-websocket-key"]:
            proof = hashlib.sha1(key.encode() + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest()
            self.wfile.write(b"HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: websocket\r\n"
                b"Sec-WebSocket-Accept: %s\r\n\r\n" % base64.b64encode(proof))
            while (head := self.rfile.read(6)) and head[0] != 0x88:
                masked = self.rfile.read(head[1] & 127)
                data = bytes(b ^ head[2 + i % 4] for i, b in enumerate(masked))
                self.wfile.write(bytes([head[0], len(data)]) + data)
            return
        body = self.rfile.read(int(self.headers["content-length"] or 0))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nSet-Cookie: a=b\r\nX-Accel-Redirect: /\r\n\r\n")
        if self.path == "/held":
            return self.rfile.read(1)
        seen = {"line": self.requestline, "digest": hashlib.sha256(body).hexdigest()}
        seen |= {name.lower(): value for name, value in self.headers.items()}
        self.wfile.write(json.dumps(seen).encode())

    do_POST = do_GET

server = http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
print("ready", flush=True)
server.serve_forever()
"""


class Site(Envd):
    def serve(self):
        self.upload("site.py", SITE)
        with self.start("python3 site.py 8000") as events:
            next(events)
            assert output([next(events)]).startswith(b"ready")
        return self

    def host(self, port=8000):
        return f"{port}-{self.id}.sandbox.localhost"

    def visitor(self, port=8000, **headers):
        return self.e2b.client({"host": self.host(port)} | headers)

    def dial(self):
        host, _, port = self.e2b.server.address.rpartition(":")
        return socket.create_connection((host, port), PATIENCE)

    @contextlib.contextmanager
    def crowd(self, count):
        with contextlib.ExitStack() as stack:
            for _ in range(count):
                sock = stack.enter_context(self.dial())
                sock.sendall(f"GET /held HTTP/1.1\r\nhost: {self.host()}\r\n\r\n".encode())
                assert sock.recv(12) == b"HTTP/1.1 200"
            yield

    def owner(self):
        return self.visitor(**{"x-access-token": self.sandbox["envdAccessToken"]})


def test_a_port_is_a_site_of_its_own(e2b):
    site, body = Site(e2b).serve(), os.urandom(2 * MIB)
    own = {"cookie": "c=d", "authorization": "Bearer own", "x-api-key": "own", "origin": "null"}
    got = site.visitor(**own).post("/v1/sandboxes?q=%20", content=body)
    assert got.json().items() >= (own | {"host": site.host()}).items()
    assert got.json()["line"] == "POST /v1/sandboxes?q=%20 HTTP/1.1"
    assert got.json()["digest"] == hashlib.sha256(body).hexdigest()
    assert got.headers["set-cookie"] == "a=b"
    assert "x-accel-redirect" not in got.headers

    with connect(f"ws://{site.host()}/ws", sock=site.dial()) as ws:
        ws.send("hello")
        assert ws.recv(PATIENCE) == "hello"

    on_our_origin = site.http.get("/", headers={"e2b-sandbox-port": "8000"})
    assert on_our_origin.json()["line"] == "GET / HTTP/1.1"
    assert "set-cookie" not in on_our_origin.headers

    closed = site.visitor(8001).get("/")
    assert (code(closed), closed.json()["port"]) == ((502, 502), 8001)
    assert "port is not open" in closed.json()["message"]
    e2b.api.delete(f"/sandboxes/{site.id}")
    assert "was not found" in site.visitor().get("/").json()["message"]


def test_the_guest_learns_none_of_our_credentials(e2b):
    network = {"allowPublicTraffic": False, "maskRequestHost": "app.example:${PORT}"}
    site = Site(e2b, network=network).serve()
    traffic, token = site.sandbox["trafficAccessToken"], site.sandbox["envdAccessToken"]
    key = e2b.env["E2B_API_KEY"]
    assert code(site.visitor().get("/")) == (403, 403)
    headers = {"e2b-traffic-access-token": traffic, "x-access-token": token, "x-api-key": key}
    seen = site.visitor(**headers, authorization=f"Bearer {key}", referer=f"/{traffic}").get("/")
    assert seen.json()["host"] == "app.example:8000"
    assert seen.json()["x-forwarded-host"] == site.host()
    assert not [secret for secret in (traffic, token, key) if secret in seen.text]


def test_visitors_leave_room_for_commands(e2b):
    site = Site(e2b).serve()
    with site.crowd(128):
        assert code(site.visitor().get("/")) == (429, 429)
        assert code(site.visitor(**{"x-access-token": "wrong"}).get("/")) == (429, 429)
        assert site.owner().get("/").status_code == 200
        assert site.sh("echo room") == "room\n"
    visitor = site.visitor()
    wait_until(lambda: visitor.get("/").status_code == 200, "the visitors to have left")


def test_visitors_leave_room_for_their_tenant(e2b):
    """So few descriptors allow a tenant 32 requests at once."""
    site = Site(e2b).serve()
    e2b.server.stop()
    e2b.server.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)))
    with site.crowd(16):
        assert "a tenant's ports" in site.visitor().get("/").text
        assert site.owner().get("/").status_code == 200
        assert e2b.api.delete(f"/sandboxes/{site.id}").status_code == 204


def test_the_interpreter_is_started_on_first_use(serve_e2b, small_template):
    def install(script):
        site.upload(program, f"#!/bin/sh\n{script}")
        site.sh(f"chmod +x {program}")

    site, program = Site(serve_e2b(base=small_template)), "/usr/local/bin/airlock-interpreter-start"
    caller = site.visitor(49999, **{"x-access-token": site.sandbox["envdAccessToken"]})
    missing = caller.post("/execute", json={})
    assert code(missing) == (404, 404)
    assert "airlock template build code-interpreter-v1" in missing.text
    install("echo no kernel >&2; exit 1")
    assert "no kernel" in caller.post("/execute", json={}).json()["message"]
    install("true")
    assert "port is not open" in caller.post("/execute", json={}).json()["message"]
    site.upload("site.py", SITE)
    install(
        "setsid python3 ~/site.py 49999 >/tmp/log 2>&1 & until [ -s /tmp/log ]; do sleep .1; done"
    )
    seen = caller.post("/execute", content=b"code").json()
    assert seen["digest"] == hashlib.sha256(b"code").hexdigest()
