"""A real PostgreSQL for airlock's own data, and the settings that point airlock at its stores."""

import itertools
import os
import pwd
import secrets
import signal
import socket
import subprocess
from urllib.parse import quote

from support import PATIENCE, canary, machine, s3, wait_until
from support.postgres import program


class Postgres:
    """
    Listens on `host`, in a new folder whose parent anyone can enter. Its commits are synced only
    if `durable`: without, they still survive stop(), but not a loss of power.
    """

    def __init__(self, folder, host="127.0.0.1", durable=False):
        self.folder, self.host, self.password = folder, host, canary()
        self._numbers, self._spare = itertools.count(), None
        folder.mkdir()
        self._as = {"cwd": folder, "env": {"PATH": machine.SYSTEM_PATH}}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self._as |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        # A locale that does not sort by bytes, as most databases have.
        locale = ["--no-locale", "--locale-provider=icu", "--icu-locale=en"]
        self._run("initdb", "--no-sync", *locale, "-EUTF8", "-Uadmin", "-Atrust", "data")
        access = "local all admin trust\nhost all app all scram-sha-256\n"
        (folder / "data/pg_hba.conf").write_text(access)
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self.port = spare.getsockname()[1]
        self._argv = [program("postgres"), "-Ddata", f"-h{host}", f"-p{self.port}", f"-k{folder}"]
        self._argv += ["-F"] * (not durable)
        self.start()
        self.sql(f"CREATE ROLE app LOGIN PASSWORD '{self.password}'")

    def start(self):
        """Again on the same port, after stop()."""
        log = self.folder / "log"
        with log.open("w") as stderr:
            self._server = subprocess.Popen(self._argv, stderr=stderr, **self._as)

        def ready():
            assert self._server.poll() is None, log.read_text()
            return "ready to accept" in log.read_text()

        wait_until(ready, "PostgreSQL to start")

    def stop(self):
        """As a crash would. Harmless if it has stopped."""
        self._server.send_signal(signal.SIGQUIT)
        self._server.wait(PATIENCE)

    def _run(self, name, *args):
        argv = [program(name), *args]
        done = subprocess.run(argv, capture_output=True, text=True, timeout=PATIENCE, **self._as)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def sql(self, command, url="/postgres"):
        """As the superuser, in the database of that URL."""
        where = [f"-h{self.folder}", f"-p{self.port}", "-Uadmin", f"-d{url.rpartition('/')[2]}"]
        return self._run("psql", "-XAtq", "-vON_ERROR_STOP=1", *where, f"-c{command}")

    def database(self):
        """Makes an empty one, and returns its URL."""
        name = f"airlock{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name} OWNER app")
        return f"postgres://app:{self.password}@{self.host}:{self.port}/{name}"

    def emptied(self):
        """The same at less cost, for one test at a time: the one database, with nothing in it."""
        self._spare = self._spare or self.database()
        self.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public AUTHORIZATION app", self._spare)
        return self._spare

    def drop(self, url):
        self.sql(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


def bucket_url(minio, bucket=None, endpoint=None):
    """Of a new bucket, unless one is named."""
    key = f"{s3.KEY_ID}:{quote(minio.secret, safe='')}"
    return f"s3://{key}@{bucket or minio.bucket()}/kept?endpoint={endpoint or minio.url}"


def environment(airlock, postgres, minio=None, url=None):
    """For every node of a new installation: add it to each one's `env` before its first command."""
    key = airlock.write(airlock.folder / "master.key", secrets.token_hex(32), 0o600)
    variables = {
        "AIRLOCK_DATABASE": url or postgres.database(),
        "AIRLOCK_MASTER_KEY_FILE": str(key),
    }
    return variables | ({"AIRLOCK_BLOBS": bucket_url(minio)} if minio else {})
