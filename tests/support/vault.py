"""Speaks to a test's own vault as a keeper does, and on a lease as a gateway does."""

import contextlib
import json
import socket
import sqlite3
import struct

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from support import PATIENCE, wait_until

# src/wire/vault.h
PROTOCOL = 2
HELLO, OPEN, LEASE, SET, REMOVE, LIST = range(1, 7)
SET_SOURCE = 11
WELCOME, DONE, LEASED, FAILED = range(1, 5)
# src/wire/gateway.h
SECRET, SYNC, CERTIFICATE, FETCHED = range(1, 5)
SYNCED, SIGN, WANT = range(1, 4)
STATES = {2: "missing", 3: "forbidden", 4: "damaged"}


def sized(data, width=1):
    data = data.encode() if isinstance(data, str) else data
    return len(data).to_bytes(width) + data


def frame(kind, body=b""):
    return struct.pack(">IBB", len(body), kind, 0) + body


def hello(tenant="default", protocol=PROTOCOL, key_file=""):
    return frame(HELLO, protocol.to_bytes(4) + sized(tenant) + sized(key_file, 2))


def grant(policy, sandbox):
    return sized(sandbox) + sized(json.dumps(policy), 4)


class Refused(Exception):
    pass


class Channel:
    def __init__(self, sock):
        self.sock, self.fds = sock, []
        sock.settimeout(PATIENCE)

    def _read(self, size):
        data = b""
        with contextlib.suppress(ConnectionResetError):
            while len(data) < size:
                piece, fds, _, _ = socket.recv_fds(self.sock, size - len(data), 1)
                if not piece:
                    break
                data += piece
                self.fds += fds
        return data

    def receive(self):
        """A frame's type and body, or None once the other end has closed."""
        if head := self._read(6):
            size, kind, _ = struct.unpack(">IBB", head)
            return kind, self._read(size)
        return None

    def send(self, data):
        self.sock.sendall(data)


class Lease(Channel):
    """`key` is the one that it has certified. Closing `call` revokes it."""

    def __init__(self, sock, call):
        super().__init__(sock)
        self.call = call
        self.key = ec.generate_private_key(ec.SECP256R1())

    def update(self, confirm=True):
        """What arrives up to the next SYNC: each reference's value, or else its state."""
        secrets = {}
        while (received := self.receive())[0] != SYNC:
            kind, body = received
            assert kind == SECRET
            reference, rest = body[1 : 1 + body[0]].decode(), body[1 + body[0] :]
            assert rest[0] not in STATES or rest[1:] == bytes(4)
            secrets[reference] = STATES.get(rest[0]) or rest[5:].decode()
        if confirm:
            self.confirm()
        return secrets

    def confirm(self):
        self.send(frame(SYNCED))

    def sign_request(self, host, point=None):
        ours = self.key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
        return frame(SIGN, b"id07" + sized(host) + sized(ours if point is None else point))

    def sign(self, host, point=None):
        """A certificate, or None if it is refused. Nothing else may arrive first."""
        self.send(self.sign_request(host, point))
        kind, body = self.receive()
        assert (kind, body[:4]) == (CERTIFICATE, b"id07")
        return x509.load_der_x509_certificate(body[4:]) if body[4:] else None


class Vault(contextlib.ExitStack):
    """Starts the vault of an `airlock` fixture, and keeps it running."""

    def __init__(self, airlock, key_file=""):
        super().__init__()
        self.airlock, self.key_file = airlock, str(key_file)
        wait_until(self._start, "the vault to stay")

    def _start(self):
        self.airlock.cli("secret", "list", check=True)
        with contextlib.suppress(ConnectionError):
            channel = self.connect()
            channel.send(hello(key_file=self.key_file) + frame(LIST))
            return channel.receive()
        return None

    def connect(self):
        sock = self.enter_context(socket.socket(socket.AF_UNIX))
        sock.connect(str(self.airlock.home / "vault/socket"))
        return Channel(sock)

    def call(self, kind, body=b"", **greeting):
        """The connection, and the body of its answer."""
        channel = self.connect()
        channel.send(hello(key_file=self.key_file, **greeting) + frame(kind, body))
        while (answer := channel.receive())[0] == WELCOME:
            pass
        if answer[0] == FAILED:
            raise Refused(answer[1][3:].decode())
        return channel, answer[1]

    def set(self, name, value, **greeting):
        self.call(SET, sized(name) + sized("") + sized(value, 4), **greeting)
        return value

    def authority(self, policy, sandbox="one", **greeting):
        _, pem = self.call(OPEN, grant(policy, sandbox), **greeting)
        return x509.load_pem_x509_certificate(pem)

    def set_source(self, name, encoded, **greeting):
        recipe = bytes(6) + encoded  # the operator's, with no login and no --ttl
        self.call(SET_SOURCE, sized(name) + sized("") + sized(recipe, 4), **greeting)

    def lease(self, policy, sandbox="one", settings=b"", **greeting):
        call, _ = self.call(LEASE, grant(policy, sandbox) + sized(settings, 4), **greeting)
        return Lease(self.enter_context(socket.socket(fileno=call.fds.pop())), call)


def stored(airlock, key_file=None):
    """Every value by its name, read from disk by nothing but the format in docs/formats.md."""
    key = bytes.fromhex((key_file or airlock.home / "vault/master.key").read_text())
    values = {}
    for *fields, hosts, source, sealed in sql(
        airlock, "SELECT tenant, name, id, hosts, source, sealed FROM secrets"
    ):
        context = b"".join(map(sized, ["airlock secret 1", *fields])) + sized(hosts, 2)
        context += sized(source, 2) if source else b""
        assert sealed[0] == 1
        values[fields[1]] = AESGCM(key).decrypt(sealed[1:13], sealed[13:], context)
    return values


def sql(airlock, statement, *parameters):
    """Runs a statement on the store, behind the vault's back."""
    with contextlib.closing(sqlite3.connect(airlock.home / "store.db")) as store, store:
        return store.execute(statement, parameters).fetchall()
