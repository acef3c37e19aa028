"""Starts servers, and tells airlock to find them under made-up names."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from support.http_server import HttpServer
from support.messages import Headers
from support.tcp import TcpServer, background


class Origins(contextlib.ExitStack):
    """Each method returns a running server. None allows anything: that is the policy's job."""

    def __init__(self, airlock, ca):
        super().__init__()
        self.airlock, self.ca = airlock, ca
        airlock.options += ["--upstream-ca", ca.path]

    def route(self, host, port, local_port, address="127.0.0.1"):
        address = f"[{address}]" if ":" in address else address
        self.airlock.options += ["--connect-to", f"{host}:{port}:{address}:{local_port}"]

    def add(self, host, port, server):
        self.callback(server.close)
        self.route(host, port, server.port, server.address)
        return server

    def https(self, host, handler=None, port=443, http2=False, tls=None):
        alpn = ["h2", "http/1.1"] if http2 else ["http/1.1"]
        tls = tls or self.ca.server_context(host, alpn=alpn)
        return self.add(host, port, HttpServer(handler, tls))

    def http(self, host, handler=None, port=80):
        return self.add(host, port, HttpServer(handler))

    def serve(self, host, way, handler=None, port=None):
        """An origin that speaks one of clients.WAYS, or "h2c"."""
        if way in ("plain", "h2c"):
            return self.http(host, handler, port or 80)
        return self.https(host, handler, port or 443, http2=way == "http2")

    def tcp(self, host, port, script, tls=False):
        """script(sock) is the whole conversation."""
        context = self.ca.server_context(host) if tls else None
        return self.add(host, port, TcpServer(script, context))

    def websocket(self, host, handler, port=443, tls=True, **options):
        """handler(connection) is as the websockets package has it. Records `handshakes`."""
        from websockets.sync.server import serve

        handshakes = []
        server = serve(
            handler,
            "127.0.0.1",
            0,
            ssl=self.ca.server_context(host) if tls else None,
            process_request=lambda _, r: handshakes.append(Headers(r.headers.raw_items())),
            max_size=None,
            **options,
        )
        background(server.serve_forever)
        self.callback(server.shutdown)
        self.route(host, port, server.socket.getsockname()[1])
        return SimpleNamespace(handshakes=handshakes)

    def grpc(self, host, service, methods):
        """`methods` maps names to grpc's method handlers, whose messages are bytes."""
        import grpc

        handlers = [grpc.method_handlers_generic_handler(service, methods)]
        server = grpc.server(ThreadPoolExecutor(4), handlers)
        certificate, key = (path.read_bytes() for path in self.ca.issue(host))
        credentials = grpc.ssl_server_credentials([(key, certificate)])
        self.route(host, 443, server.add_secure_port("127.0.0.1:0", credentials))
        server.start()
        self.callback(lambda: server.stop(None).wait())
        return server
