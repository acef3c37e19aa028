"""Addresses beyond loopback that lead to the test's own listeners, in its own network."""

import contextlib
import socket
import subprocess

from support import machine
from support.http_server import HttpServer

PUBLIC_V4, PUBLIC_V6 = "203.0.113.9", "2001:db8::9"


class Elsewhere(contextlib.ExitStack):
    """The addresses are routed, not assigned, so airlock does not count them as the machine's."""

    def __init__(self):
        super().__init__()
        machine.need_own_network()
        self.route(PUBLIC_V4, PUBLIC_V6)

    def _ip(self, kind, *words):
        ip = machine.need("ip", machine.SYSTEM_PATH)
        subprocess.run([ip, kind, "add", *words, "dev", "lo"], check=True)
        self.callback(subprocess.run, [ip, kind, "del", *words, "dev", "lo"], check=True)

    def route(self, *addresses):
        for address in addresses:
            self._ip("route", "local", address)

    def assign(self, address):
        """Makes it an address of the machine."""
        self._ip("address", f"{address}/32")

    def https(self, tls, address):
        """A server on port 443; on 0.0.0.0 or ::, for every address of that family."""
        server = HttpServer(tls=tls, address=address, port=443)
        self.callback(server.close)
        return server

    def silence(self, address, port):
        """Connections there are never answered, as the listener's queue is full."""
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        self.enter_context(socket.create_server(("", port), family=family, backlog=0))
        self.enter_context(socket.create_connection((address, port)))
