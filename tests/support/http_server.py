"""A recording origin that speaks HTTP/1.1, and HTTP/2 where the client chooses it."""

import contextlib
import queue
import select
import socket
import ssl
import threading

import h2.config
import h2.connection
import h2.events
import h2.exceptions
import h2.settings
import h11

from support.messages import HangUp, Headers, Request, ResetStream, Response, without_huffman
from support.tcp import TcpServer, background


class HttpServer(TcpServer):
    """`handler(request)` returns a Response; `requests` lists every head that arrived."""

    def __init__(self, handler=None, tls=None, **where):
        self.handler = handler or (lambda _: Response(b"ok"))
        self.requests = []
        self.http2_settings = {h2.settings.SettingCodes.INITIAL_WINDOW_SIZE: 1 << 20}
        super().__init__(self._converse, tls, **where)

    @property
    def last(self):
        assert self.requests, "no request reached the origin"
        return self.requests[-1]

    def _converse(self, sock):
        if self.tls:
            http2 = sock.selected_alpn_protocol() == "h2"
        else:
            http2 = sock.recv(5, socket.MSG_PEEK) == b"PRI *"
        (Http2 if http2 else Http1)(self, sock).serve()

    def record(self, sock, method, target, headers, version):
        resumed = bool(self.tls and sock.session_reused)
        request = Request(method, target, headers, version, self.connections.index(sock), resumed)
        self.requests.append(request)
        return request

    def answer(self, request):
        response = self.handler(request)
        if not response.early:
            _ = request.body
        return response


class Http1:
    def __init__(self, server, sock):
        self.server, self.sock = server, sock
        self.state = h11.Connection(h11.SERVER, max_incomplete_event_size=1 << 20)

    def next_event(self):
        while (event := self.state.next_event()) is h11.NEED_DATA:
            self.state.receive_data(self.sock.recv(1 << 18))
        return event

    def send(self, event):
        self.sock.sendall(self.state.send(event))

    def chunks(self, request):
        if self.state.they_are_waiting_for_100_continue:
            self.send(h11.InformationalResponse(status_code=100, headers=[]))
        while isinstance(event := self.next_event(), h11.Data):
            yield bytes(event.data)
        request.trailers = Headers(event.headers)

    def respond(self, request, response):
        for status, headers in response.interim:
            self.send(h11.InformationalResponse(status_code=status, headers=Headers(headers)))
        headers, pieces = response.framed()
        self.send(h11.Response(status_code=response.status, headers=headers.encoded()))
        for piece in pieces if request.method != "HEAD" else ():
            self.send(h11.Data(data=piece))
        self.send(h11.EndOfMessage(headers=response.trailers.encoded()))

    def serve(self):
        with contextlib.suppress(h11.RemoteProtocolError):
            while isinstance(head := self.next_event(), h11.Request):
                method, target = head.method.decode(), head.target.decode("latin-1")
                request = self.server.record(
                    self.sock, method, target, Headers(head.headers), "1.1"
                )
                request.chunks = self.chunks(request)
                self.respond(request, self.server.answer(request))
                # Closing on unread input would reset an early response away.
                for _ in request.chunks:
                    pass
                if self.state.our_state is not h11.DONE:
                    return
                self.state.start_next_cycle()


class Http2:
    """One thread reads, and one answers each stream. `turn` guards the state and the socket."""

    def __init__(self, server, sock):
        self.server, self.sock = server, sock
        self.state = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        self.state.decoder.max_header_list_size = 1 << 20
        without_huffman(self.state)
        self.turn = threading.Condition()
        self.inboxes = {}
        self.closed = False

    @contextlib.contextmanager
    def acting(self):
        with self.turn:
            yield self.state
            self.sock.sendall(self.state.data_to_send())

    def receive(self):
        """None if what arrived held no application data."""
        select.select([self.sock], [], [])
        with self.turn:
            self.sock.setblocking(False)
            try:
                return self.sock.recv(1 << 18)
            except ssl.SSLWantReadError:
                return None
            finally:
                self.sock.setblocking(True)

    def serve(self):
        try:
            with self.acting() as state:
                state.initiate_connection()
                state.update_settings(self.server.http2_settings)
                state.increment_flow_control_window(1 << 24)
            while (data := self.receive()) != b"":
                with self.acting() as state:
                    for event in state.receive_data(data or b""):
                        self.dispatch(event)
                    self.turn.notify_all()
        finally:
            with self.turn:
                self.closed = True
                self.turn.notify_all()
            for inbox in self.inboxes.values():
                inbox.put(None)

    def dispatch(self, event):
        if isinstance(event, h2.events.RequestReceived):
            self.inboxes[event.stream_id] = queue.SimpleQueue()
            head = Headers(event.headers)
            headers = Headers(f for f in head if not f[0].startswith(":"))
            headers.insert(0, ("host", head.get(":authority")))
            request = self.server.record(
                self.sock, head.get(":method"), head.get(":path"), headers, "2"
            )
            request.chunks = self.chunks(event.stream_id, request)
            background(self.respond, event.stream_id, request)
        elif inbox := self.inboxes.get(getattr(event, "stream_id", None)):
            inbox.put(event)

    def chunks(self, stream, request):
        if request.headers.get("expect") == "100-continue":
            with self.acting() as state:
                state.send_headers(stream, [(":status", "100")])
        while not isinstance(event := self.inboxes[stream].get(), h2.events.StreamEnded):
            if event is None or isinstance(event, h2.events.StreamReset):
                raise ConnectionResetError("the request was cut short")
            if isinstance(event, h2.events.TrailersReceived):
                request.trailers = Headers(event.headers)
            elif isinstance(event, h2.events.DataReceived):
                yield event.data
                with self.acting() as state:
                    state.acknowledge_received_data(event.flow_controlled_length, stream)

    def send_data(self, stream, data):
        rest = memoryview(data)
        while rest:
            with self.acting() as state:
                self.turn.wait_for(lambda: self.closed or state.local_flow_control_window(stream))
                size = min(state.local_flow_control_window(stream), state.max_outbound_frame_size)
                if self.closed:
                    raise ConnectionResetError("the connection has closed")
                state.send_data(stream, bytes(rest[:size]))
            rest = rest[size:]

    def respond(self, stream, request):
        try:
            response = self.server.answer(request)
            headers, pieces = response.framed()
            with self.acting() as state:
                for status, fields in [*response.interim, (response.status, headers)]:
                    head = Headers([(":status", str(status)), *Headers(fields)])
                    state.send_headers(stream, head.encoded())
            for piece in pieces if request.method != "HEAD" else ():
                self.send_data(stream, piece)
            with self.acting() as state:
                if response.trailers:
                    state.send_headers(stream, response.trailers, end_stream=True)
                else:
                    state.end_stream(stream)
        except ResetStream as error:
            with self.acting() as state:
                state.reset_stream(stream, error.args[0])
        except HangUp:
            self.server.hang_up()
        except (OSError, h2.exceptions.ProtocolError):
            pass  # the gateway has left, which the test sees from the other side
