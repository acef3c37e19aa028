"""A real PostgreSQL on loopback, and enough of its protocol to play either side."""

import os
import pwd
import shutil
import signal
import socket
import struct
import subprocess
from pathlib import Path

from support import PATIENCE, canary, machine, wait_until
from support.policies import policy

HOST = "db.example.com"
TLS_REQUEST, GSS_REQUEST = (struct.pack("!II", 8, code) for code in (80877103, 80877104))
ACCESS = """
local all admin trust
host all by_password 127.0.0.1/32 password
host all by_md5 127.0.0.1/32 md5
host all by_trust 127.0.0.1/32 trust
host all all 127.0.0.1/32 scram-sha-256
host replication all 127.0.0.1/32 scram-sha-256
"""


def program(name):
    """Debian keeps the server's off PATH, and wraps the clients in a script that reads /etc."""
    folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    return machine.need(name, os.pathsep.join([*map(str, folders), machine.SYSTEM_PATH]))


def rule(user="app", database="app", secret="db", host=HOST, **terms):
    terms |= {"credential_reference_id": secret, "user": user, "database": database}
    return {"rule_id": "main", "destination": {"exact_host": host}, "postgres": terms}


def logging_in(**terms):
    return policy({"domain": HOST, "ports": [5432]}, rules=[rule(**terms)])


class Cluster:
    """Every user has `password`. `app` owns the databases app and other."""

    def __init__(self, folder, ca):
        self.folder, self.password = folder, canary()
        folder.mkdir()
        for source, name in zip(ca.issue(HOST), ["cert", "key"], strict=True):
            Path(shutil.copy(source, folder / name)).chmod(0o600)
        self._as = {"cwd": folder, "env": {"PATH": machine.SYSTEM_PATH}}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self._as |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in [folder, *folder.iterdir()]:
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        self._run("initdb", "--no-sync", "--no-locale", "-EUTF8", "-Uadmin", "-Atrust", "data")
        (folder / "data/pg_hba.conf").write_text(ACCESS)
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self.port = spare.getsockname()[1]
        argv = [program("postgres"), "-Ddata", "-F", "-l", "-h127.0.0.1", f"-p{self.port}"]
        argv += [f"-k{folder}", f"--ssl-cert-file={folder}/cert", f"--ssl-key-file={folder}/key"]
        with (folder / "log").open("w") as log:
            self._server = subprocess.Popen(argv, stderr=log, **self._as)

    def populate(self):
        log = self.folder / "log"
        wait_until(lambda: "ready to accept" in log.read_text(), "PostgreSQL to start")
        login = f"LOGIN PASSWORD '{self.password}'"
        self.sql(
            f"CREATE ROLE app REPLICATION {login}; CREATE ROLE boss; GRANT boss TO app",
            f"CREATE ROLE by_password {login}; CREATE ROLE by_trust {login}",
            f"SET password_encryption = md5; CREATE ROLE by_md5 {login}",
            "CREATE DATABASE app OWNER app",
            "CREATE DATABASE other OWNER app",
            database="postgres",
        )

    def _run(self, name, *args):
        argv = [program(name), *args]
        done = subprocess.run(argv, capture_output=True, text=True, timeout=PATIENCE, **self._as)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def sql(self, *commands, database="app"):
        """As the superuser, from outside."""
        where = [f"-h{self.folder}", f"-p{self.port}", "-Uadmin", f"-d{database}"]
        return self._run(
            "psql", "-XAtq", "-vON_ERROR_STOP=1", *where, *(f"-c{c}" for c in commands)
        )

    def close(self):
        self._server.send_signal(signal.SIGQUIT)
        self._server.wait(PATIENCE)


def message(kind, body=b""):
    return kind + struct.pack("!I", 4 + len(body)) + body


def startup(*parameters, version=0x30000):
    """Names and values in turn."""
    body = b"".join(text.encode() + b"\0" for text in parameters) + b"\0"
    return message(b"", struct.pack("!I", version) + body)


def cancel(key):
    return message(b"", struct.pack("!I", 80877102) + key)


def _read(sock, size):
    data = b""
    while len(data) < size and (more := sock.recv(size - len(data))):
        data += more
    return data


def read_message(sock, typed=True):
    """Its type and its body; both are empty at the end of the stream."""
    head = _read(sock, 4 + typed)
    return head[:-4], _read(sock, int.from_bytes(head[-4:]) - 4)


def read_until_ready(sock):
    """The last message of each type, up to ReadyForQuery or the end of the stream."""
    found = {}
    while b"Z" not in found and (pair := read_message(sock))[0]:
        found[pair[0]] = pair[1]
    return found
