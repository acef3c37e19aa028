"""
HTTP clients whose sockets are in a sandbox. They send whatever they are told, well-formed or not,
and read strictly.
"""

import contextlib
import ssl
from itertools import product

import h2.config
import h2.connection
import h2.events
import h11
import pytest

from support.messages import Headers, Response, without_huffman
from support.sandbox import GuestError

# The protocols in which a guest can make a request.
TLS_WAYS = ["http1", "http2"]
WAYS = [*TLS_WAYS, "plain"]
CURL_FLAGS = {"http1": "--http1.1", "http2": "--http2"}

each_way = pytest.mark.parametrize("way", WAYS)
each_tls_way = pytest.mark.parametrize("way", TLS_WAYS)
each_upstream = pytest.mark.parametrize("upstream", TLS_WAYS)
each_pairing = pytest.mark.parametrize(("way", "upstream"), list(product(TLS_WAYS, TLS_WAYS)))

UPGRADE = {
    "connection": "Upgrade",
    "upgrade": "websocket",
    "sec-websocket-version": "13",
    "sec-websocket-key": "AAECAwQFBgcICQoLDA0ODw==",
}


class CutShort(Exception):
    """The connection or stream ended before the response did."""


def connect(sandbox, host, way="http1", port=None):
    if way == "plain":
        return Http1(sandbox.connect(host, port or 80), authority(host, port))
    if way == "h2c":  # HTTP/2 without TLS, by prior knowledge
        return Http2(sandbox.connect(host, port or 80), authority(host, port), "http")
    sock = sandbox.connect(host, port or 443)
    if way == "http1":
        return Http1(sock.start_tls(host, ["http/1.1"]), authority(host, port))
    assert sock.start_tls(host, ["h2"]).selected_alpn_protocol() == "h2"
    return Http2(sock, authority(host, port))


def authority(host, port):
    return f"{host}:{port}" if port else host


def refusal(response, status=403):
    """The body of a response that must be the gateway's own refusal."""
    assert response.status == status, response
    assert response.headers.get("content-type") == "application/json", response
    body = response.json()
    assert body["error"] and body["reason"]
    return body


def refused(send, *statuses):
    """With one of these statuses, or by ending the stream or connection."""
    try:
        return send().status in statuses
    except CutShort:
        return True
    except GuestError as error:
        return error.kind.startswith(("SSL", "ConnectionReset", "BrokenPipe"))


def client_hello(name):
    outgoing = ssl.MemoryBIO()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    return outgoing.read()


class Client:
    def __init__(self, sock, host):
        self.sock, self.host = sock, host

    def write(self, data):
        """A peer that refuses early may stop reading, and its answer is what matters."""
        with contextlib.suppress(GuestError):
            self.sock.sendall(data)

    def request(self, method, target="/", headers=(), body=None, **more):
        return self.response(self.send(method, target, headers, body, **more))

    def get(self, target="/", headers=(), **more):
        return self.request("GET", target, headers, **more)

    def response(self, exchange):
        response = self.head(exchange)
        response.body = b"".join(self.pieces(exchange, response))
        return response


class Http1(Client):
    """An exchange is named by its method, and they are answered in order."""

    unread = b""

    def send(self, method, target="/", headers=(), body=None, host=None, trailers=()):
        fields = Headers([("host", host or self.host), *Headers(headers)])
        if trailers:
            fields.append(("transfer-encoding", "chunked"))
            body = b"%x\r\n%s\r\n0\r\n%s" % (len(body), body, _lines(Headers(trailers)))
        elif body is not None:
            fields.append(("content-length", str(len(body))))
        line = f"{method} {target} HTTP/1.1\r\n".encode("latin-1")
        self.write(line + _lines(fields) + (body or b""))
        return method

    def raw(self, data):
        self.write(data)
        return self.response("GET")

    def _next(self):
        try:
            while (event := self._parser.next_event()) is h11.NEED_DATA:
                self._parser.receive_data(self.sock.read())
        except h11.RemoteProtocolError as error:
            raise CutShort(str(error)) from error
        if isinstance(event, h11.ConnectionClosed):
            raise CutShort("closed")
        return event

    def head(self, method, interim=False):
        """The final response's head; or, with `interim`, the next of any kind."""
        self._parser = h11.Connection(h11.CLIENT, max_incomplete_event_size=1 << 20)
        fields = [("host", "-"), ("upgrade", "-")]
        self._parser.send(h11.Request(method=method, target="/", headers=fields))
        if self.unread:
            self._parser.receive_data(self.unread)
        before = []
        while (event := self._next()).status_code < 200 and event.status_code != 101:
            if interim:
                break
            before.append((event.status_code, Headers(event.headers)))
        self.unread = self._parser.trailing_data[0]
        return Response(status=event.status_code, headers=event.headers, interim=before)

    def pieces(self, _, response):
        if response.status == 101:
            return
        while isinstance(event := self._next(), h11.Data):
            yield bytes(event.data)
        response.trailers = Headers(event.headers)
        self.unread = self._parser.trailing_data[0]


def _lines(fields):
    return b"".join(b"%s: %s\r\n" % field for field in fields.encoded()) + b"\r\n"


class Http2(Client):
    """An exchange is named by its stream."""

    def __init__(self, sock, host, scheme="https"):
        super().__init__(sock, host)
        self.scheme = scheme
        lax = {"validate_outbound_headers": False, "normalize_outbound_headers": False}
        self.state = h2.connection.H2Connection(h2.config.H2Configuration(**lax))
        without_huffman(self.state)
        self.state.initiate_connection()
        self.events = {}
        self.flush()

    def flush(self):
        if data := self.state.data_to_send():
            self.write(data)

    def open(self, fields, end=True):
        """Starts a stream with exactly these fields."""
        stream = self.state.get_next_available_stream_id()
        self.events[stream] = []
        self.state.send_headers(stream, fields, end_stream=end)
        return stream

    def pseudo(self, method="GET", target="/", host=None):
        values = method, self.scheme, host or self.host, target
        return list(zip((":method", ":scheme", ":authority", ":path"), values, strict=True))

    def send(self, method, target="/", headers=(), body=None, host=None, trailers=()):
        fields = Headers([*self.pseudo(method, target, host), *Headers(headers)]).encoded()
        stream = self.open(fields, end=body is None)
        if body is not None:
            self.state.send_data(stream, body, end_stream=not trailers)
        if trailers:
            self.state.send_headers(stream, Headers(trailers), end_stream=True)
        self.flush()
        return stream

    def pump(self):
        """Sends what is due, then reads once."""
        self.flush()
        if not (data := self.sock.read()):
            raise CutShort("closed")
        for event in self.state.receive_data(data):
            if isinstance(event, h2.events.ConnectionTerminated) and event.error_code:
                raise CutShort(repr(event))
            if isinstance(event, h2.events.DataReceived):
                self.state.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            if not isinstance(event, h2.events.WindowUpdated):
                self.events.get(getattr(event, "stream_id", None), []).append(event)

    def _next(self, stream):
        while not self.events[stream]:
            self.pump()
        event = self.events[stream].pop(0)
        if isinstance(event, h2.events.StreamReset):
            raise CutShort(repr(event))
        return event

    def head(self, stream, interim=False):
        before = []
        while True:
            (_, status), *fields = self._next(stream).headers
            if interim or int(status) >= 200:
                return Response(status=int(status), headers=fields, interim=before)
            before.append((int(status), Headers(fields)))

    def pieces(self, stream, response):
        while not isinstance(event := self._next(stream), h2.events.StreamEnded):
            if isinstance(event, h2.events.TrailersReceived):
                response.trailers = Headers(event.headers)
            else:
                yield event.data
