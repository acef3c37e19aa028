"""Puts the test in the gateway's place, to see what a keeper gives one that was taken over."""

import contextlib
import itertools
import os
import socket
import struct
from typing import NamedTuple

from support import PATIENCE
from support.vault import Channel, Lease, frame, sized

# src/wire/gateway.h
SETUP, ROOTS, KNOWN_NAME, POLICY, VAULT, DIALLED, DIAL_FAILED, FINISH = range(1, 9)
NAME, APPLIED, WANT_VAULT, DIAL, AUDIT = range(1, 6)
ERR_DENIED = 3  # src/base/err.h

# Hands its standard error and its channel to the test, and stays until it is killed.
PROGRAM = """#!/usr/bin/python3 -IS
import os, socket
test = socket.socket(socket.AF_UNIX)
test.connect({path!r})
socket.send_fds(test, [b"."], [2, 3])
os.close(3)
test.recv(1)
"""


def replace_gateway(airlock, program):
    """From now on airlock runs from a folder where that text is its gateway."""
    folder = airlock.mkdir(airlock.folder / "bin")
    for name in (
        "airlock",
        "airlock-keeper",
        "airlock-guest",
        "airlock-vault",
        "airlock-inventory",
    ):
        os.link(airlock.stage.bin / name, folder / name)
    airlock.write(folder / "airlock-gateway", program, 0o755)
    airlock.program = folder / "airlock"


def dial_frame(host, port, number=0):
    return frame(DIAL, struct.pack(">IH", number, port) + sized(host))


class Answer(NamedTuple):
    sock: socket.socket | None
    denied: bool = False
    reason: str = ""


class Gateway(Channel):
    """`heard` has each frame that came and was not yet asked for, with its descriptor."""

    def __init__(self, stack, process):
        _, (self.stderr, channel), _, _ = socket.recv_fds(process, 1, 2)
        super().__init__(stack.enter_context(socket.socket(fileno=channel)))
        stack.callback(os.close, self.stderr)
        self.stack, self.heard, self.numbers = stack, [], itertools.count()
        self.pid = struct.unpack(
            "3i", process.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        )[0]

    def _hear(self):
        if (received := self.receive()) is None:
            return False
        sock = self.stack.enter_context(socket.socket(fileno=self.fds.pop())) if self.fds else None
        self.heard.append((*received, sock))
        return True

    def expect(self, *kinds):
        while not (found := [entry for entry in self.heard if entry[0] in kinds]):
            assert self._hear(), "the keeper hung up"
        self.heard.remove(found[0])
        return found[0]

    def hear_out(self):
        """Returns once the keeper has hung up."""
        while self._hear():
            pass

    def apply(self):
        self.send(frame(APPLIED, self.expect(POLICY)[1][:4]))
        return self

    def lease(self):
        return Lease(self.expect(VAULT)[2], None)

    def answer(self):
        kind, body, sock = self.expect(DIALLED, DIAL_FAILED)
        assert (sock is not None) == (kind == DIALLED)
        if sock:
            sock.settimeout(PATIENCE)
            return Answer(sock)
        return Answer(None, body[4] == ERR_DENIED, body[7 : 7 + int.from_bytes(body[5:7])].decode())

    def dial(self, host, port):
        self.send(dial_frame(host, port, next(self.numbers)))
        return self.answer()


class StandIns(contextlib.ExitStack):
    def __init__(self, airlock):
        super().__init__()
        path = airlock.folder / "stand-in"
        self.listener = self.enter_context(socket.create_server(str(path), family=socket.AF_UNIX))
        self.listener.settimeout(PATIENCE)
        replace_gateway(airlock, PROGRAM.format(path=str(airlock.own(path))))

    def next(self):
        """The next gateway that a keeper starts."""
        return Gateway(self, self.enter_context(self.listener.accept()[0]))
