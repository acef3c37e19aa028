"""A server for a sandbox to publish, and a client of it."""

import hashlib
import re
import socket
from concurrent.futures import ThreadPoolExecutor

from support import PATIENCE

# For Sandbox.eval(): defines echo(address, port).
ECHO = """
import _thread

def echo_one(peer):
    with peer:
        while data := peer.recv(65536):
            peer.sendall(data)

def echo_all(listener):
    while True:
        _thread.start_new_thread(echo_one, (listener.accept()[0],))

def echo(address, port):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    listener = socket.create_server((address, port), family=family, backlog=256)
    listener.settimeout(None)
    _thread.start_new_thread(echo_all, (listener,))

"""


def published(sandbox):
    """The host's port for each of the sandbox's."""
    pairs = re.findall(r"port (\d+) is published at 127.0.0.1:(\d+)", sandbox.stderr)
    return {int(inner): int(outer) for inner, outer in pairs}


def echoed(port, data, address="127.0.0.1"):
    """The digest of all that comes back, for data and then the end of file."""
    with socket.create_connection((address, port), PATIENCE) as sock, ThreadPoolExecutor() as pool:
        answer = pool.submit(sock.makefile("rb").read)
        sock.sendall(data)
        sock.shutdown(socket.SHUT_WR)
        return hashlib.sha256(answer.result()).digest()
