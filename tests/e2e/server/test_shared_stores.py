"""PostgreSQL and S3 in place of the state folder: sharing, outages and bad settings."""

import contextlib
import secrets
import socket
import subprocess
from pathlib import Path

import pytest

from support import canary, machine, s3, stores, wait_until
from support.lasting import Lasting
from support.policies import credentialed
from support.providers import Gate, TokenServer
from support.scene import API, URL
from support.tcp import TcpServer, background


class Wire(TcpServer):
    """The way to a server, which a test can cut without disturbing other tests."""

    def __init__(self, port):
        self.target, self.is_cut, self.loses = port, False, None
        super().__init__(self._relay)

    def _relay(self, near):
        def pass_on(source, sink):
            with contextlib.suppress(OSError):
                while data := source.recv(1 << 16):
                    if (loses := self.loses) and loses(data):
                        break
                    sink.sendall(data)
            with contextlib.suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)

        if not self.is_cut:
            with socket.create_connection(("127.0.0.1", self.target)) as far:
                far.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                background(pass_on, far, near)
                pass_on(near, far)

    def cut(self):
        self.is_cut = True
        self.hang_up()


@pytest.fixture
def wire(airlock, shared):
    """Call it with a variable and a server, to have `airlock` reach that through a Wire."""
    with contextlib.ExitStack() as stack:

        def insert(name, server):
            made = stack.enter_context(contextlib.closing(Wire(server.port)))
            airlock.env[name] = shared[name].replace(f":{server.port}", f":{made.port}")
            return made

        yield insert


@pytest.fixture
def peer(airlock, shared):
    """The variables of another machine of the same installation."""
    return shared | {"AIRLOCK_HOME": str(airlock.folder / "peer")}


def sent(scene):
    """The credential that a request arrives with; or else the gateway's answer."""
    before = len(scene.origin.requests)
    answer = scene.curl(URL).stdout
    arrived = scene.origin.requests[before:]
    return arrived[0].headers.get("authorization") if arrived else answer


def set_token(airlock, env, *options):
    value = canary()
    airlock.cli("secret", "set", "token", *options, input=value, env=env, check=True)
    return f"Bearer {value}"


def test_a_change_on_one_machine_reaches_the_sandboxes_of_another(airlock, peer, scene):
    s = scene()
    assert sent(s) == s.bearer
    newer = set_token(airlock, peer)
    wait_until(lambda: sent(s) == newer, "the new value")
    set_token(airlock, peer, "--host", "elsewhere.example.com")
    wait_until(lambda: "may not be sent" in sent(s), "the binding")
    airlock.cli("secret", "rm", "token", env=peer, check=True)
    wait_until(lambda: "is not set" in sent(s), "the removal")
    assert not (airlock.home / "store.db").exists()


def test_a_removal_is_not_missed_during_an_outage(airlock, postgres_store, wire, peer, scene):
    way = wire("AIRLOCK_DATABASE", postgres_store)
    s = scene()
    assert sent(s) == s.bearer
    way.cut()
    airlock.cli("secret", "rm", "token", env=peer, check=True)
    way.is_cut = False
    wait_until(lambda: "is not set" in sent(s), "the removal")


def test_a_vault_that_is_cut_off_withdraws_its_secrets(postgres_store, wire, scene):
    way = wire("AIRLOCK_DATABASE", postgres_store)
    s = scene()
    assert sent(s) == s.bearer
    way.cut()
    wait_until(lambda: "out of reach" in sent(s), "the withdrawal")
    way.is_cut = False
    wait_until(lambda: sent(s) == s.bearer, "the secret's return")


def test_two_vaults_never_spend_one_refresh_token_twice(airlock, origins, postgres_store, peer):
    tokens = TokenServer(origins)
    gate = Gate(tokens.origin)
    airlock.secret("token", tokens.document(refreshing=True), "--type", "oauth2")
    argv = ["secret", "check", "token", "--resolver", airlock.resolver, *airlock.options]
    first = airlock.popen(*argv, stdout=subprocess.DEVNULL)
    gate.await_request()
    second = airlock.popen(*argv, env=peer, stdout=subprocess.DEVNULL)
    asking = "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'SELECT pg_try_advisory%'"
    wait_until(lambda: postgres_store.sql(asking) != "0" or len(tokens.origin.requests) > 1)
    gate.open()
    assert (first.wait(), second.wait()) == (0, 0)
    assert len(tokens.issued) == len(tokens.origin.requests) == 2


def test_the_master_key_is_changed_for_every_machine(airlock, shared, peer, scene):
    s, key = scene(), Path(shared["AIRLOCK_MASTER_KEY_FILE"])
    old, new = key.read_text(), secrets.token_hex(32)
    assert "on every node" in airlock.cli("secret", "rotate-key", "--drop-old", env=peer).stderr
    assert key.read_text() == old
    key.write_text(f"{old}\n{new}\n")
    airlock.cli("secret", "rotate-key", "--keep-old", env=peer, check=True)
    newer = set_token(airlock, peer)
    wait_until(lambda: sent(s) == newer, "a value under the new key")
    key.write_text(old)
    assert "not the one that sealed" in airlock.cli("secret", "list", env=peer).stderr


def test_a_server_outlives_a_crash_of_the_database(airlock, serve, origins, stage):
    postgres = stores.Postgres(stage.folder / f"crash-{airlock.folder.name}")
    with contextlib.ExitStack() as stack:
        stack.callback(postgres.stop)
        airlock.env |= stores.environment(airlock, postgres)
        origin, token = origins.https(API), airlock.secret("token")
        server = serve()
        sandbox = server.create(network_policy=credentialed(API))
        postgres.stop()
        refused = server.api.post("/v1/sandboxes", json={})
        assert refused.status_code == 503
        postgres.start()
        assert [s["id"] for s in server.api.get("/v1/sandboxes").json()["data"]] == [sandbox]
        server.run(sandbox, "curl", "-sS", URL)
        assert origin.requests[0].headers.get("authorization") == f"Bearer {token}"
        assert server.create(network_policy=credentialed(API))
        assert postgres.password not in refused.text + server.process.log.read_text()
        assert server.stop() == 0


def test_a_create_goes_ahead_if_its_commit_was_never_confirmed(postgres_store, wire, serve):
    way = wire("AIRLOCK_DATABASE", postgres_store)
    server, inserted = serve(), []

    def first_commit_of_an_insert(data):
        if b"INSERT 0 1" in data:
            inserted.append(data)
        if inserted and b"C\0\0\0\x0bCOMMIT" in data:
            way.loses = None
        return way.loses is None

    way.loses = first_commit_of_an_insert
    assert server.api.post("/v1/sandboxes", json={}).status_code == 503
    wait_until(lambda: server.log("sandbox"), "the sandbox to start")
    (sandbox,) = server.api.get("/v1/sandboxes").json()["data"]
    assert sandbox["state"] == "running"


def test_the_changes_of_a_create_travel_together(postgres_store, wire, serve):
    """Writers take turns across a fleet, so each waits out the others' round trips."""
    way = wire("AIRLOCK_DATABASE", postgres_store)
    server, answers = serve(), []
    server.create()
    way.loses = answers.append
    server.create()
    first = next(data for data in answers if b"INSERT 0 1" in data)
    assert b"COMMIT" in first


def test_snapshots_are_in_the_bucket_and_an_outage_loses_nothing(
    airlock, serve, s3_store, wire, small_template
):
    way = wire("AIRLOCK_BLOBS", s3_store)
    bucket = airlock.env["AIRLOCK_BLOBS"].partition("@")[2].partition("/")[0]
    box = Lasting(serve(), template=small_template)
    box.change()
    way.cut()
    assert "S3 at 127.0.0.1" in str(box.failure(box.begin("suspend")))
    way.is_cut = False
    box.do("suspend", "suspended")
    assert {key.split("/")[3] for key in s3_store.keys(bucket)} == {"manifests", "chunks"}
    assert not (airlock.home / "snapshots").exists()
    box.do("resume", "running")
    box.check(memory=False)
    box.delete()
    wait_until(lambda: not s3_store.keys(bucket), "the snapshot to be collected")


def test_a_second_server_that_is_no_node_is_refused(airlock, serve, peer):
    serve()
    second = airlock.cli("serve", "--listen", "127.0.0.1:0", env=peer)
    assert second.returncode == 1
    assert "another server uses the database" in second.stderr


def test_a_newer_database_is_refused(airlock, postgres_store, shared):
    airlock.cli("key", "create", "a", check=True)
    postgres_store.sql("UPDATE airlock_formats SET format = 99", shared["AIRLOCK_DATABASE"])
    assert "upgrade airlock" in airlock.cli("key", "list").stderr


def test_the_folder_remembers_its_stores_and_shows_no_password(
    airlock, postgres_store, s3_store, shared, scene
):
    s = scene()
    passwords = [postgres_store.password, s3_store.secret]
    ours = [p for p in machine.descendants() if p.name.startswith("airlock")]
    shown = "".join(Path(f"/proc/{p.pid}/cmdline").read_text() for p in ours)
    assert "--secrets" in shown
    del airlock.env["AIRLOCK_DATABASE"], airlock.env["AIRLOCK_BLOBS"]
    airlock.env["PGPORT"], airlock.env["PGSSLMODE"] = "1", "verify-full"
    assert "token" in airlock.cli("secret", "list", check=True).stdout
    checked = airlock.cli("store", "check", check=True).stdout
    assert f"postgres://127.0.0.1:{postgres_store.port}/" in checked
    assert not any(password in shown + checked for password in passwords)
    assert s.token not in postgres_store.sql(
        "SELECT encode(sealed, 'escape') FROM secrets", shared["AIRLOCK_DATABASE"]
    )


@pytest.fixture(scope="module")
def good_urls(postgres_store, s3_store):
    return {"DATABASE": postgres_store.emptied(), "BLOBS": stores.bucket_url(s3_store)}


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("DATABASE", ("@", "x@"), "password authentication failed"),
        ("DATABASE", ("@", "@x@"), "write @ as %40"),
        ("DATABASE", ("@", "/x@"), "write @ as %40"),
        ("DATABASE", ("@", "%zz@"), "libpq does not accept"),
        ("DATABASE", ("postgres:", "mysql:"), "such as postgres://"),
        ("BLOBS", ("@", "x@"), "403 SignatureDoesNotMatch"),
        ("BLOBS", ("@", "@absent"), "404 NoSuchBucket"),
        ("BLOBS", ("/kept", "/../kept"), "plain names"),
        ("BLOBS", ("?", "?style=path&"), "takes only endpoint"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(airlock, good_urls, name, change, words):
    url = good_urls[name]
    done = airlock.cli("store", "check", env={f"AIRLOCK_{name}": url.replace(*change)})
    assert done.returncode == 1
    assert words in done.stderr
    assert "canary" not in done.stderr


def test_s3_over_tls_with_a_key_in_a_file(airlock, ca, tmp_path):
    with s3.Minio(tmp_path, ca) as minio:
        key = airlock.write("s3.key", f"{s3.KEY_ID}:{minio.secret}\n", 0o600)
        url = f"s3://{s3.BUCKET}?endpoint={minio.url}&credentials={key}"
        assert "certificate" in airlock.cli("store", "check", env={"AIRLOCK_BLOBS": url}).stderr
        airlock.cli("store", "check", env={"AIRLOCK_BLOBS": f"{url}&ca={ca.path}"}, check=True)
        assert minio.keys() == []


@pytest.mark.parametrize("name", ["", "-keeper", "-gateway", "-vault", "-snapshot"])
def test_a_run_loads_neither_libpq_nor_libcurl(stage, name):
    listing = subprocess.check_output(["ldd", stage.bin / f"airlock{name}"], text=True)
    assert "libc.so" in listing
    assert "libpq" not in listing
    assert "libcurl" not in listing
