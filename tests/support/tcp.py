"""A TCP server on loopback, with a thread for each connection."""

import contextlib
import socket
import struct
import threading

from support import PATIENCE


def background(function, *args):
    thread = threading.Thread(target=function, args=args, daemon=True)
    thread.start()
    return thread


def reset(sock):
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()


def read_until(sock, end=None):
    """Reads up to and including `end`, or to the end of the stream."""
    data = b""
    while not (end and data.endswith(end)) and (more := sock.recv(1 if end else 65536)):
        data += more
    return data


class TcpServer:
    """Calls script(sock) for each connection, after the handshake if `tls` is a context."""

    def __init__(self, script, tls=None, address="127.0.0.1", port=0):
        self.script, self.tls, self.address = script, tls, address
        self.connections = []  # one socket for each that was accepted
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        self._listener = socket.create_server((address, port), family=family, backlog=2048)
        self.port = self._listener.getsockname()[1]
        self._thread = background(self._accept)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                sock, _ = self._listener.accept()
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                sock.settimeout(10 * PATIENCE)
                if self.tls:
                    sock = self.tls.wrap_socket(sock, True, do_handshake_on_connect=False)
                self.connections.append(sock)
                background(self._serve, sock)

    def _serve(self, sock):
        with contextlib.suppress(OSError), sock:
            if self.tls:
                sock.do_handshake()
            self.script(sock)

    def hang_up(self):
        """Ends every open connection, and goes on listening."""
        for sock in self.connections:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(sock, socket.SHUT_RDWR)

    def close(self):
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()
        self.hang_up()
