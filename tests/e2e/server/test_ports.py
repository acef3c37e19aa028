"""The proxy to a sandbox's ports, and opening and closing them."""

import contextlib
import hashlib
import os
import ssl
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from support import PATIENCE, canary, wait_until
from support.sessions import MIB, Box, bearer, invalid, refusal

SITE = r"""
    import base64, hashlib, http.server, json

    CANNED = {
        "/hostile": "200 OK\r\nContent-Type: text/html\r\nSet-Cookie: a=b\r\nClear-Site-Data: *\r\n"
            "Access-Control-Allow-Origin: *\r\nX-Content-Type-Options: x\r\nX-Accel-Redirect: /\r\n"
            "Content-Security-Policy: img-src *\r\nX-Own: 1\r\n\r\n<script></script>",
        "/moved": "302 Found\r\nLocation: /there\r\nContent-Length: 0\r\n\r\n",
        "/nothing": "204 No Content\r\n\r\n",
        "/garbage": "banana\r\n\r\n",
        "/short": "200 OK\r\nContent-Length: 9\r\n\r\nabc",
        "/unasked": "101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
    }

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def say(self, text):
            self.wfile.write(b"HTTP/1.1 " + text.encode())
            self.close_connection = True

        def echo_frames(self):
            key = self.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
            proof = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
            offered = self.headers["sec-websocket-protocol"]
            self.say(f"101 Go\r\nConnection: upgrade\r\nUpgrade: websocket\r\nX-Offered: {offered}"
                     f"\r\nSec-WebSocket-Accept: {proof}\r\n\r\n")
            while head := self.rfile.read(6):
                masked = self.rfile.read(head[1] & 127)
                data = bytes(b ^ head[2 + i % 4] for i, b in enumerate(masked))
                self.wfile.write(bytes([head[0], len(data)]) + data)
                if head[0] == 0x88:
                    return

        def do_GET(self):
            if self.path in CANNED:
                return self.say(CANNED[self.path])
            if self.path == "/ws":
                return self.echo_frames()
            if self.path == "/drip":
                self.say("200 OK\r\n\r\nfirst\n")
                return self.rfile.read(1)
            if self.path == "/big":
                return self.say("200 OK\r\n\r\n" + "x" * (8 << 20))
            body = self.rfile.read(int(self.headers["content-length"] or 0))
            text = json.dumps({"line": self.requestline, "headers": dict(self.headers),
                               "digest": hashlib.sha256(body).hexdigest()})
            sent = "" if self.command == "HEAD" else text
            self.say(f"200 OK\r\nContent-Length: {len(text)}\r\n\r\n{sent}")

        do_HEAD = do_POST = do_PROPFIND = do_GET

    http.server.HTTPServer.request_queue_size = 128
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Handler)
    print("ready")
    server.serve_forever()
"""


class Site:
    def __init__(self, box):
        box.background(SITE)
        self.session = box.session("port-sessions", port=8000, protocol="http")
        self.token = self.session["attach"]["token"]
        self.path = f"/v1/sessions/{self.session['id']}/proxy"
        self.client = box.server.client(self.token)

    def get(self, path, **keywords):
        return self.client.get(self.path + path, **keywords)


@pytest.fixture
def site(box):
    return Site(box)


def test_any_request_passes(box, site):
    assert site.get("").json()["line"] == "GET / HTTP/1.1"
    assert site.get("?a=1").json()["line"] == "GET /?a=1 HTTP/1.1"
    seen = site.client.request("PROPFIND", f"/api{site.path}/a%2Fb/proxy?q=%20").json()
    assert seen["line"] == "PROPFIND /a%2Fb/proxy?q=%20 HTTP/1.1"
    assert seen["headers"]["Host"] == "localhost:8000"

    body = os.urandom(8 * MIB)
    digest = site.client.post(site.path, content=body).json()["digest"]
    assert digest == hashlib.sha256(body).hexdigest()
    assert site.get("/big").content == b"x" * 8 * MIB
    assert int(site.client.head(site.path).headers["content-length"]) > 0
    assert site.get("/nothing").status_code == 204
    assert site.get("/moved").headers["location"] == f"{site.path}/there"

    with box.websocket(f"{site.path}/ws", subprotocols=["chat", site.token]) as ws:
        assert ws.response.headers["x-offered"] == "chat"
        ws.send("hello")
        assert ws.recv(PATIENCE) == "hello"
    cdp = box.session("protocol-sessions", port=8000, protocol="cdp")
    with box.websocket(f"/v1/sessions/{cdp['id']}/proxy/ws", additional_headers=bearer(cdp)) as ws:
        ws.send(b"bytes")
        assert ws.recv(PATIENCE) == b"bytes"


def test_the_guest_learns_no_credential_and_has_no_origin(box, site):
    secret = canary()
    names = ["cookie", "proxy-authorization", "x-api-key", "x-access-token"]
    headers = dict.fromkeys(names, secret) | {"referer": f"/#{site.token}", "x-own": "kept"}
    seen = site.get("/", headers=headers)
    assert seen.json()["headers"]["x-own"] == "kept"
    assert secret not in seen.text
    assert site.token not in seen.text

    page = site.get("/hostile")
    assert (page.text, page.headers["x-own"]) == ("<script></script>", "1")
    assert page.headers["x-content-type-options"] == "nosniff"
    policies = page.headers.get_list("content-security-policy")
    assert policies == ["img-src *", "sandbox allow-scripts allow-forms"]
    for name in (
        "set-cookie",
        "clear-site-data",
        "access-control-allow-origin",
        "x-accel-redirect",
    ):
        assert name not in page.headers

    for path in ("/garbage", "/unasked"):
        assert refusal(site.get(path))[:2] == (502, "upstream_error")
    with pytest.raises(httpx.TransportError):
        site.get("/short")


def test_only_a_port_s_token_reaches_it(box, site):
    assert box.plane.get(site.path).status_code == 401
    assert box.api.get(site.path).status_code == 400
    assert refusal(site.get("", params={"token": site.token})) == invalid("token")
    command, silent = box.command("true"), box.session("port-sessions", port=8001, protocol="http")
    assert site.get("", headers=bearer(silent)).status_code == 403
    for session, status in [(command, 400), (silent, 502)]:
        url = session["attach"]["url"].replace("/attach", "/proxy")
        assert box.plane.get(url, headers=bearer(session)).status_code == status
    assert site.client.get(site.path.replace("/proxy", "/events")).status_code == 400
    assert refusal(box.post("port-sessions", port=0)) == invalid("port")
    assert refusal(box.post("port-sessions", port=1, protocol="udp")) == invalid("protocol")


def test_closing_a_port_or_revoking_ends_its_streams(box, site):
    def interrupt(action):
        with site.client.stream("GET", f"{site.path}/drip") as response:
            lines = response.iter_lines()
            assert next(lines) == "first"
            assert action().status_code == 200
            with pytest.raises(httpx.RemoteProtocolError):
                next(lines)

    assert box.get("ports") == {"exposures": []}
    interrupt(lambda: box.post("ports/8000/close"))
    assert site.get("").status_code == 412
    (closed,) = box.get("ports")["exposures"]
    assert (closed["port"], closed["desired_state"]) == (8000, "closed")

    opened = box.post("ports/8000/open", visibility="public", protocol="tcp").json()["exposure"]
    assert (opened["desired_state"], opened["visibility"]) == ("open", "public")
    assert opened["created_at"] == closed["created_at"]
    assert box.get("ports") == {"exposures": [opened]}
    assert box.plane.get(site.path).status_code == 401
    interrupt(lambda: box.api.delete(f"{box.path}/sessions/{site.session['id']}"))
    assert site.get("").status_code == 401
    assert refusal(box.post("ports/65536/open")) == invalid("port")
    assert refusal(box.post("ports/80/open", visibility="all")) == invalid("visibility")


def test_the_last_change_of_a_port_is_the_one_that_holds(box):
    session = box.session("port-sessions", port=1)
    proxy = f"/v1/sessions/{session['id']}/proxy"
    with ThreadPoolExecutor(8) as pool:
        for _ in range(10):
            answers = pool.map(box.post, ["ports/1/open", "ports/1/close"] * 4)
            changes = {e["updated_at"]: e for e in (a.json()["exposure"] for a in answers)}
            assert len(changes) == 8
            expected = {"open": 502, "closed": 412}[changes[max(changes)]["desired_state"]]
            assert box.plane.get(proxy, headers=bearer(session)).status_code == expected


def test_only_so_many_ports_are_recorded(box):
    statuses = [box.post(f"ports/{n}/close").status_code for n in range(1, 258)]
    assert statuses == [200] * 256 + [429]
    assert box.post("ports/1/open").status_code == 200


def test_connections_leave_room_for_other_sessions_and_for_commands(box, site):
    other = box.session("port-sessions", port=8000)
    with contextlib.ExitStack() as held:
        for session, count in [(site.session, 100), (other, 28)]:
            line = f"GET /v1/sessions/{session['id']}/proxy/drip"
            for connection in [box.raw(line, bearer(session)) for _ in range(count)]:
                assert held.enter_context(connection).recv(12) == b"HTTP/1.1 200"
            with box.raw(line, bearer(session)) as refused:
                assert refused.recv(12) == b"HTTP/1.1 429"
        assert box.sh("echo room") == "room\n"
    wait_until(lambda: site.get("").status_code == 200)


def test_bodies_stream_over_http2_too(serve, ca):
    certificate, key = ca.issue("127.0.0.1")
    trust = ssl.create_default_context(cafile=ca.path)
    box = Box(serve("--tls-cert", certificate, "--tls-key", key, verify=trust))
    site, body = Site(box), os.urandom(4 * MIB)
    site.client = box.server.client(site.token, http2=True)
    response = site.client.post(site.path, content=body)
    assert response.http_version == "HTTP/2"
    assert response.json()["digest"] == hashlib.sha256(body).hexdigest()
    assert site.get("/big").content == b"x" * 8 * MIB
    assert site.get("/hostile").headers["x-own"] == "1"

    api = box.server.client(box.server.key, http2=True)
    assert api.put(f"{box.path}/files?path=f", content=body).status_code == 200
    assert api.get(f"{box.path}/files?path=f").content == body
