"""Volumes: their routes, their content, and sandboxes that mount them."""

import fcntl
import hashlib
import os
import signal
import stat
import subprocess
import time
import uuid
from pathlib import Path

import httpx
import pytest

from support import PATIENCE, hosts, machine, runtimes, templates, wait_until
from support.fixtures_e2b import E2B
from support.server import Server

SCRIPTS = Path(__file__).parent / "scripts"
MIB = 1 << 20


class Volume:
    def __init__(self, e2b, name="data", api=None):
        made = (api or e2b.api).post("/volumes", json={"name": name})
        assert made.status_code == 201, made.text
        self.e2b, self.id, self.token = e2b, made.json()["volumeID"], made.json()["token"]
        self.client = e2b.client({"authorization": f"Bearer {self.token}"})
        self.folder = e2b.airlock.home / "volumes" / self.id
        self.mounts = [{"name": name, "path": "/mnt/v"}]

    def ask(self, method, kind, path, content=None, json=None, **query):
        url = f"/volumecontent/{self.id}/{kind}"
        query["path"] = path
        return self.client.request(method, url, params=query, content=content, json=json)

    def write(self, path, content, **query):
        response = self.ask("PUT", "file", path, content, force="true", **query)
        assert response.status_code == 201, response.text
        return response.json()

    def read(self, path):
        response = self.ask("GET", "file", path)
        assert response.status_code == 200, response.text
        return response.text

    def names(self, path="/"):
        return [entry["name"] for entry in self.ask("GET", "dir", path).json()]

    def break_off_a_write(self, folder, name):
        before = self.names(folder)

        def pieces():
            yield bytes(MIB)
            wait_until(lambda: self.names(folder) != before, "the upload to begin")
            raise InterruptedError

        with pytest.raises(InterruptedError):
            self.write(f"{folder}/{name}", pieces())
        wait_until(lambda: self.names(folder) == before, "the upload to be dropped")

    def mount(self):
        return Box(self.e2b, self.e2b.create(volumeMounts=self.mounts, timeout=3000))


class Box:
    def __init__(self, e2b, made):
        self.e2b, self.url = e2b, f"/sandboxes/{made['sandboxID']}"
        self.id = f"sbx_{uuid.UUID(made['sandboxID'])}"

    def sh(self, script, **fields):
        done = self.e2b.server.run(self.id, "sh", "-ec", script, **fields)
        assert done.returncode == 0, done
        return done.stdout

    def do(self, verb, **body):
        return self.e2b.server.do(self.id, verb, **body)

    def kill(self):
        assert self.e2b.api.delete(self.url).status_code == 204


def test_python(e2b, sdk):
    e2b.python(sdk, SCRIPTS / "volumes.py")


def test_javascript(e2b):
    e2b.javascript(SCRIPTS / "volumes.mjs")


def test_sandboxes_share_it_live(serve_e2b, small_template, ids):
    e2b = serve_e2b(base=small_template)
    volume = Volume(e2b)
    volume.write("/dir/api", "1")
    one, two = volume.mount(), volume.mount()
    one.sh("cd /mnt/v; echo 2 >> dir/api; echo user > user")
    assert two.sh("cat /mnt/v/dir/api /mnt/v/user") == "12\nuser\n"
    if ids == "one":
        refused = volume.ask("PUT", "file", "/other", b"", uid=7)
        assert (refused.status_code, volume.names()) == (400, ["dir", "user"])
    else:
        two.sh("cd /mnt/v; mkdir -m 700 closed; echo root > closed/file", user="root")
        assert volume.read("/closed/file") == "root\n"
        assert volume.ask("GET", "path", "/closed/file").json()["uid"] == 0
        volume.write("/other", "", uid=7, gid=8)
        assert one.sh("stat -c %u:%g /mnt/v/other") == "7:8\n"

    one.sh("chmod u+s /mnt/v/user || true")
    on_host = (volume.folder / "files/user").stat()
    assert on_host.st_uid != 0
    assert not (on_host.st_mode & stat.S_ISUID and on_host.st_uid == e2b.airlock.uid)

    assert e2b.api.delete(f"/volumes/{volume.id}").status_code == 409
    one.kill()
    two.kill()
    assert e2b.api.delete(f"/volumes/{volume.id}").status_code == 204
    wait_until(lambda: not volume.folder.exists(), "its files to go")


def test_it_outlives_the_server_and_is_in_no_snapshot(e2b):
    volume = Volume(e2b)
    box = volume.mount()
    box.sh("echo old > /mnt/v/file")
    snapshot = e2b.api.post(f"{box.url}/snapshots", json={}).json()["snapshotID"]
    Box(e2b, e2b.create(templateID=snapshot)).sh("test ! -e /mnt/v/file")
    box.do("suspend")
    e2b.server.kill()
    e2b.server.start()
    volume.write("/file", "new")
    box.do("wake")
    assert box.sh("cat /mnt/v/file") == "new"
    fork = e2b.api.post(f"{box.url}/fork", json={"timeout": 300}).json()[0]["sandbox"]
    Box(e2b, fork).sh("echo er >> /mnt/v/file")
    assert volume.read("/file") == "newer\n"


def test_links_lead_nowhere_outside(e2b):
    volume = Volume(e2b)
    outside = e2b.airlock.write("outside", "canary")
    volume.write("/inside", "mine")
    volume.mount().sh(
        f"cd /mnt/v; ln -s {outside} file; ln -s {outside.parent} dir; ln -s .. up;"
        "ln -s /inside good; mkfifo pipe"
    )
    for path in "/file", "/dir/outside", "/up/format":
        assert volume.ask("GET", "file", path).status_code == 404
        assert volume.ask("PATCH", "path", path, json={"mode": 0}).status_code == 404
    assert volume.ask("PUT", "file", "/dir/new", b"x").status_code == 404
    assert volume.ask("DELETE", "path", "/dir/outside").status_code == 404
    assert volume.ask("GET", "file", "/pipe").status_code == 400
    assert volume.ask("GET", "path", "/file").json()["target"] == str(outside)
    assert volume.read("/good") == "mine"
    volume.write("/file", "replaced")
    assert outside.read_text() == "canary"


def test_bad_requests_change_nothing(e2b):
    volume = Volume(e2b)
    volume.write("/dir/file", "old")
    for status, method, kind, path, more in [
        (409, "PUT", "file", "/dir/file", {"content": bytes(MIB)}),
        (409, "PUT", "file", "/dir", {"force": "true"}),
        (404, "PUT", "file", "/no/file", {}),
        (400, "PUT", "file", "/new", {"mode": 0o4755}),
        (400, "PUT", "file", "/new", {"uid": "-1"}),
        (400, "PUT", "file", "/new", {"force": "perhaps"}),
        (400, "PUT", "file", "/../format", {"force": "true"}),
        (400, "PATCH", "path", "/dir", {"json": {"mode": 0o2755}}),
        (400, "PATCH", "path", "/dir", {"json": {"owner": "me"}}),
        (400, "PATCH", "path", "/dir", {}),
        (409, "POST", "dir", "/dir", {}),
        (400, "GET", "dir", "/dir/file", {}),
        (404, "GET", "path", "/dir/file/x", {}),
        (400, "GET", "file", "", {}),
        (400, "DELETE", "path", "/", {}),
    ]:
        response = volume.ask(method, kind, path, **more)
        assert (response.status_code, response.json()["code"]) == (status, str(status)), path

    volume.break_off_a_write("/dir", "file")
    assert (volume.names(), volume.read("/dir/file")) == (["dir"], "old")

    for status, name in (409, "data"), (400, "a/b"), (400, ""):
        assert e2b.api.post("/volumes", json={"name": name}).status_code == status
    Volume(e2b, "more")
    for status, *mounts in [
        (404, ("none", "/a")),
        *((400, ("data", path)) for path in ("a", "/", "/etc", "/proc/x", "/a/../b")),
        (400, ("data", "/a"), ("more", "/a/b")),
        (400, ("data", "/a"), ("data", "/b")),
    ]:
        body = {"templateID": "base", "volumeMounts": [{"name": n, "path": p} for n, p in mounts]}
        assert e2b.api.post("/sandboxes", json=body).status_code == status, mounts

    (volume.folder / "format").write_text("airlock volume 2\n")
    assert "has format 2" in volume.ask("GET", "dir", "/").json()["message"]


def test_tenants_tokens_and_the_quota(e2b):
    api = e2b.client({"x-api-key": e2b.server.new_key("stranger", "--tenant", "other")})
    mine, second = Volume(e2b), Volume(e2b, "second")
    assert api.get("/volumes").json() == []
    for method in "GET", "DELETE":
        assert api.request(method, f"/volumes/{mine.id}").status_code == 404
    body = {"templateID": "base", "volumeMounts": mine.mounts}
    assert api.post("/sandboxes", json=body).status_code == 404

    theirs = Volume(e2b, api=api)
    for token in theirs.token, second.token, e2b.server.key, mine.token[:-1], "open.", "x":
        client = e2b.client({"authorization": f"Bearer {token}"})
        assert client.get(f"/volumecontent/{mine.id}/dir?path=/").status_code == 401

    e2b.airlock.cli("tenant", "set", "other", "--volumes", "1", check=True)
    assert api.post("/volumes", json={"name": "more"}).status_code == 429
    assert theirs.names() == []
    e2b.airlock.cli("key", "revoke", theirs.token.split(".")[0], check=True)
    assert theirs.ask("GET", "dir", "/").status_code == 401

    for file in e2b.server.process.log, *e2b.airlock.home.glob("server.db*"):
        assert mine.token.split(".")[1].encode() not in file.read_bytes()


def test_callers_that_leave_cannot_pile_up_processes(e2b):
    volume = Volume(e2b)
    lock = os.open(volume.folder, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)

    def is_refused():
        try:
            url = f"/volumecontent/{volume.id}/dir?path=/"
            return volume.client.get(url, timeout=0.1).status_code == 429
        except httpx.TimeoutException:
            return False

    try:
        assert any(is_refused() for _ in range(200))
    finally:
        os.close(lock)
    wait_until(lambda: volume.ask("GET", "dir", "/").status_code == 200, "them to end")


def test_the_disk_keeps_a_reserve(airlock, serve_e2b):
    volumes = airlock.home / "volumes"
    hosts.with_mounts(
        airlock,
        f"""
        install -d -m 700 -o {airlock.uid} {airlock.home} {volumes}
        mount -t tmpfs -o size=20m,mode=700,uid={airlock.uid} small {volumes}
        """,
    )
    volume = Volume(serve_e2b())
    server = volume.e2b.server.process.pid
    volume.write("/most", bytes(18 * MIB))
    assert volume.ask("PUT", "file", "/rest", bytes(3 * MIB // 2)).status_code == 507
    assert volume.names() == ["most"]

    # A microVM's archive is cut off too. This one never ends.
    Path(f"/proc/{server}/root{volumes}/filler").write_bytes(bytes(7 * MIB // 4))
    program = Path(f"/proc/{server}/exe").readlink().with_name("airlock-volume")
    argv = [machine.need("nsenter"), f"--target={server}", "--mount"]
    argv += [f"--setuid={airlock.uid}", f"--setgid={airlock.uid}", program, airlock.home]
    argv += ["default", volume.id, "replace", "restore-files", "/"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as giver:
        assert giver.wait(PATIENCE) == 1
        assert b"nearly full" in giver.stderr.read()
    assert volume.ask("POST", "dir", "/new").status_code == 507
    assert volume.ask("DELETE", "path", "/most").status_code == 204
    volume.write("/rest", "fits")


@pytest.mark.parametrize("mib", [48, pytest.param(1024, marks=pytest.mark.soak)])
def test_transfers_take_flat_memory(airlock, serve_e2b, mib):
    airlock.env["ASAN_OPTIONS"] = airlock.env.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=1"
    volume = Volume(serve_e2b())
    block, sent, got = os.urandom(MIB), hashlib.sha256(), hashlib.sha256()

    def peak():
        return int(hosts.status_of(volume.e2b.server.process.pid)["VmHWM"][0]) >> 10

    def blocks():
        for _ in range(mib):
            sent.update(block)
            yield block

    volume.write("/big", block)
    before = peak()
    assert volume.write("/big", blocks())["size"] == mib * MIB
    with volume.client.stream("GET", f"/volumecontent/{volume.id}/file?path=big") as response:
        for piece in response.iter_bytes():
            got.update(piece)
    assert got.digest() == sent.digest()
    assert peak() - before < 24


@pytest.fixture
def on_vms(stage, resolver, prepared_kernel, tmp_path):
    with runtimes.lab(stage, os.geteuid(), resolver) as lab:
        try:
            lab.use("qemu", templates.busybox_root(tmp_path / "root"), lambda: prepared_kernel)
            server = Server(lab, "--template-alias", f"base={runtimes.TEMPLATE}")
            e2b = E2B(server)
            server.api.timeout = e2b.api.timeout = 10 * PATIENCE
            yield e2b
            server.close()
        finally:
            lab.finish()


def stopped_giver(e2b):
    """Stops the airlock-volume that is about to replace a volume, and returns its id."""
    deadline = time.monotonic() + 10 * PATIENCE
    while time.monotonic() < deadline:
        all_ = machine.descendants(e2b.server.process.pid)
        keepers = {p.pid for p in all_ if "keeper" in p.name}
        for p in all_:
            if p.name == "airlock-volume" and p.parent in keepers:
                os.kill(p.pid, signal.SIGSTOP)
                return p.pid
        time.sleep(0.005)
    pytest.fail("the volume was not given back")


@pytest.mark.vm
def test_a_microvm_has_it_alone_and_gives_it_back(on_vms):
    e2b, volume = on_vms, Volume(on_vms)
    volume.write("/dev/api", "1")
    box = volume.mount()
    box.sh("cd /mnt/v; echo 2 >> dev/api; ln -s /dev/api link; echo > tool; chmod 4755 tool")
    assert volume.read("/link") == "12\n"
    volume.write("/live", "3")
    volume.break_off_a_write("/dev", "api")
    inode = box.sh(
        "grep -q 3 /mnt/v/live; stat -c %i /mnt/v/live; ln /mnt/v/live /mnt/kept", user="root"
    )

    second = e2b.api.post("/sandboxes", json={"templateID": "base", "volumeMounts": volume.mounts})
    assert second.status_code == 409 and "to itself" in second.json()["message"]
    assert e2b.api.post(f"{box.url}/fork", json={}).status_code == 409

    box.do("pause")
    assert volume.read("/dev/api") == "12\n"
    assert volume.ask("PUT", "file", "/frozen", b"").status_code == 409
    assert stat.S_IMODE((volume.folder / "files/tool").stat().st_mode) == 0o755

    # Unchanged meanwhile, the files are the very ones that it had.
    box.do("suspend")
    box.do("wake")
    assert box.sh("stat -c %i /mnt/v/live") == inode
    box.sh("rm /mnt/v/tool")
    box.do("suspend")
    assert volume.names() == ["dev", "link", "live"]
    volume.write("/live", "4")
    box.do("wake")
    box.sh("grep -q 4 /mnt/v/live; echo last > /mnt/v/last")

    # One that cannot be written back is left whole, and so is the sandbox.
    box.sh("mv /mnt/v /mnt/away", user="root")
    failed = e2b.server.wait(e2b.server.api.post(f"/v1/sandboxes/{box.id}:suspend", json={}))
    assert failed["state"] == "failed" and "not written back" in str(failed)
    assert (volume.folder / "files/live").read_text() == "4"
    box.sh("mv /mnt/away /mnt/v", user="root")

    # A kill does not make do with the copy that a checkpoint has begun.
    box.sh("echo early > /mnt/v/last; mkdir /mnt/v/many; cd /mnt/v/many; seq 2000 | xargs touch")
    assert e2b.server.api.post(f"/v1/sandboxes/{box.id}:checkpoint", json={}).status_code == 202
    giver = stopped_giver(e2b)
    try:
        box.sh("echo last > /mnt/v/last; rm -r /mnt/v/many")
        assert e2b.server.api.delete(f"/v1/sandboxes/{box.id}").status_code == 202
        cut_off = {"reason": "policy 2 is in force"}
        wait_until(lambda: e2b.airlock.audit(box.id, **cut_off), "it to lose its network at once")
    finally:
        os.kill(giver, signal.SIGCONT)
    assert volume.read("/last") == "last\n"

    # A rollback leaves it as it is, and a crash as it was last given back.
    box = volume.mount()
    box.do("checkpoint")
    (snapshot,) = e2b.server.api.get(f"/v1/sandboxes/{box.id}/snapshots").json()["data"]
    box.sh("echo later > /mnt/v/last")
    box.do("rollback", snapshot_name=snapshot["id"])
    box.do("start")
    box.sh("grep -q later /mnt/v/last; echo lost > /mnt/v/last")
    keepers = machine.descendants(e2b.server.process.pid)
    (keeper,) = [p for p in keepers if p.parent == e2b.server.process.pid and "keeper" in p.name]
    os.kill(keeper.pid, signal.SIGKILL)
    wait_until(lambda: e2b.api.get(box.url).status_code == 404, "it to fail")
    assert volume.read("/last") == "later\n"
