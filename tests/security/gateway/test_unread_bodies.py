"""A server that ignores a request's body reads it as the next request."""

from http.server import BaseHTTPRequestHandler

import pytest

from support.policies import credentialed, policy, selector
from support.scene import API


@pytest.fixture
def seen(origins):
    """The paths, and the notes, that reach a server which reads only a note's body."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def answer(self):
            seen.append(self.path)
            if self.path == "/notes":
                seen.append(self.rfile.read(int(self.headers["content-length"])).decode())
            self.send_response_only(404 if self.path == "/absent" else 200)
            self.send_header("content-length", "0")
            self.end_headers()

        do_GET = do_POST = do_DELETE = do_OPTIONS = answer

    origins.tcp(API, 443, lambda sock: Handler(sock, ("", 0), None), tls=True)
    return seen


@pytest.mark.parametrize("method", ["GET", "OPTIONS", "DELETE"])
def test_it_does_not_get_round_a_deny(scene, seen, method):
    s = scene(upstream=None, policy=policy(API, deny=[selector(API, path_prefix="/admin")]))
    client = s.connect()
    client.request(method, "/ok", body=b"GET /admin HTTP/1.1\r\nHost: x\r\n\r\n")
    assert client.get("/next").status == 200
    assert seen == ["/ok", "/next"]


@pytest.mark.parametrize("split", [0, 13, 16])
def test_it_does_not_capture_the_next_requests_secret(scene, seen, split):
    s = scene(upstream=None, policy=credentialed(API))
    length = len(f"GET / HTTP/1.1\r\nHost: {API}\r\nauthorization: {s.bearer}\r\n\r\n")
    body = b"POST /notes HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % length
    client = s.connect("http2")
    stream = client.open([*client.pseudo("POST", "/ok"), ("content-length", str(len(body)))], False)
    client.state.send_data(stream, body[:split])
    client.state.send_data(stream, body[split:], end_stream=True)
    client.flush()
    assert client.response(stream).status == 200
    assert client.get().status == 200
    assert "/" in seen
    assert s.token not in str(seen)


def test_it_does_not_spoil_the_next_request(scene, seen):
    client = scene(upstream=None).connect()
    assert client.request("POST", "/absent", body=b"junk").status == 404
    assert client.get("/next").status == 200
