"""airlock store move, backup and restore."""

import hashlib
import io
import os
import secrets
import shutil
import stat
import tarfile
import tempfile
from pathlib import Path

import pytest

from support import stores, wait_until
from support.lasting import Lasting
from support.policies import credentialed
from support.scene import API, URL


class Installation:
    """A key, a secret, and a suspended sandbox with files, on a template."""

    def __init__(self, airlock, serve, origins, template):
        self.origin, self.token = origins.https(API), airlock.secret("token")
        self.server = serve()
        self.box = Lasting(self.server, template=template, network_policy=credentialed(API))
        self.box.change()
        self.box.do("suspend", "suspended")

    def check(self):
        """Starts the server, finds everything, and leaves it changed and stopped."""
        self.server.start()
        self.box.do("resume", "running")
        self.box.check(memory=False)
        self.box.sh(f"curl -sS {URL}")
        assert self.origin.requests.pop().headers.get("authorization") == f"Bearer {self.token}"
        self.box.change()
        self.box.do("suspend", "suspended")
        assert self.server.stop() == 0


@pytest.fixture
def installation(airlock, serve, origins, small_template):
    return Installation(airlock, serve, origins, small_template)


def test_an_installation_moves_out_and_back(airlock, installation, postgres_store, s3_store):
    url, bucket = postgres_store.database(), s3_store.bucket()
    there = {"AIRLOCK_DATABASE": url, "AIRLOCK_BLOBS": stores.bucket_url(s3_store, bucket)}
    assert "airlock store move" in airlock.cli("secret", "list", env=there).stderr
    assert "stop it first" in airlock.cli("store", "move", env=there).stderr
    assert installation.server.stop() == 0

    moved = airlock.cli("store", "move", env=there, check=True).stdout
    assert "1 secrets" in moved
    # As if it had been cut off just before the end.
    (aside,) = airlock.home.glob("moved-*")
    for path in list(aside.iterdir()):
        path.rename(airlock.home / path.name)
    (airlock.home / "stores").unlink()
    again = airlock.cli("store", "move", env=there, check=True).stdout
    assert again.splitlines()[0] == moved.splitlines()[0]
    for folder in airlock.home.glob("moved-*"):
        shutil.rmtree(folder)
    installation.check()
    assert not [*airlock.home.glob("*.db"), *airlock.home.glob("snapshots")]
    assert s3_store.keys(bucket)

    home = dict.fromkeys(there, "local")
    assert "airlock store move" in airlock.cli("secret", "list", env=home).stderr
    airlock.cli("store", "move", env=home, check=True)
    postgres_store.drop(url)
    installation.check()
    s3_store.s3.put_object(Bucket=bucket, Key="kept/snapshots/default/manifests/x", Body=b"x")
    stale = airlock.cli("store", "move", env={"AIRLOCK_BLOBS": there["AIRLOCK_BLOBS"]})
    assert "holds other snapshots" in stale.stderr


def test_a_move_spares_another_installation_and_a_running_sandbox(airlock, postgres_store):
    there = {"AIRLOCK_DATABASE": postgres_store.emptied()}
    theirs = there | {"AIRLOCK_HOME": str(airlock.folder / "theirs")}
    airlock.cli("key", "create", "theirs", env=theirs, check=True)
    airlock.cli("key", "create", "ours", check=True)
    sandbox = airlock.start()
    sandbox.run("true")
    assert "is running" in airlock.cli("store", "move", env=there).stderr
    sandbox.stop()
    wait_until(lambda: not airlock.pids("airlock-keeper"))
    assert "holds other data" in airlock.cli("store", "move", env=there).stderr
    assert "ours" in airlock.cli("key", "list", check=True).stdout
    assert "ours" not in airlock.cli("key", "list", env=theirs, check=True).stdout


def start_afresh(airlock):
    """As on a new machine."""
    wait_until(lambda: not airlock.pids("airlock-vault"))
    return airlock.home.rename(airlock.folder / "lost")


def test_a_backup_of_a_serving_folder_brings_everything_back(airlock, installation):
    running = Lasting(installation.server, template=installation.box.view()["template"])
    running.change()
    running.do("checkpoint", "running")
    said = airlock.cli("store", "backup", "b.tar", check=True).stderr
    backup = airlock.work_path("b.tar")
    key = (airlock.home / "vault/master.key").read_bytes()
    assert "lacks the master key" in said
    assert key.strip() not in backup.read_bytes()
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert "exists" in airlock.cli("store", "backup", "b.tar").stderr
    assert "not empty" in airlock.cli("store", "restore", "b.tar").stderr
    with tarfile.open(backup) as tar:
        assert not [name for name in tar.getnames() if "folder-1" in name]
    running.delete()
    assert installation.server.stop() == 0

    start_afresh(airlock)
    assert "master.key" in airlock.cli("store", "restore", "b.tar", check=True).stderr
    airlock.write(airlock.home / "vault/master.key", key, 0o600)
    installation.check()
    assert airlock.audit(running.id)
    installation.server.start()
    assert running.view()["state"] == "failed"
    running.do("start", "running")
    running.check(memory=False)


ODD_FILES = """
    mkdir -p d/e; echo text >d/e/f; ln d/e/f hard; ln -s /etc/passwd soft; mkfifo pipe
    echo odd >"$(printf 'caf\\351\\n.')"; truncate -s 1G hole; echo end >>hole; chmod 500 d
    rm /bin/sed; chown -R 33:44 d 2>/dev/null || true
"""
VIEW = "ls -lnR . | grep -v -e ^total -e '^d.* [.]'; cat hard caf*; tail -c 4 hole; ls /bin/sed"


def test_a_sandboxs_files_come_back_as_they_were(airlock, ids, small_template):
    user = ["--user", "root"] * (ids != "one")
    name = ["--name", "kept", "--template", small_template, *user]
    odd = ODD_FILES if user else ODD_FILES.replace("rm /bin/sed;", "")
    airlock.sh(f"cd; {odd}", *name, check=True)
    token, before = airlock.secret("token"), airlock.sh(f"cd; {VIEW}", *name)
    with airlock.work_path("b.tar").open("wb") as output:
        airlock.cli("store", "backup", "--with-key", "-", stdout=output, check=True)
    assert airlock.work_path("b.tar").stat().st_size < 1 << 29
    assert token.encode() not in airlock.work_path("b.tar").read_bytes()

    start_afresh(airlock)
    airlock.cli("store", "restore", "b.tar", check=True)
    after = airlock.sh(f"cd; {VIEW}", *name)
    assert "text\nodd\nend\n" in before.stdout
    assert (after.stdout, after.stderr) == (before.stdout, before.stderr)
    airlock.cli("secret", "check", "token", check=True)


def test_what_cannot_be_taken_is_named_and_the_rest_is_kept(airlock):
    airlock.secret("token")
    deep = airlock.home / "volumes" / os.path.join(*["d"] * 410)
    deep.mkdir(parents=True)
    done = airlock.cli("store", "backup", "b.tar")
    assert done.returncode == 3
    assert "left out volumes/d/d/" in done.stderr
    with tarfile.open(airlock.work_path("b.tar")) as tar:
        assert "store.db" in tar.getnames()


def test_a_master_key_is_left_out_though_no_setting_names_it(airlock):
    airlock.cli("key", "create", "a", check=True)
    key = airlock.write(airlock.home / "own.key", secrets.token_hex(32), 0o600)
    env = {"AIRLOCK_MASTER_KEY_FILE": str(key)}
    airlock.cli("secret", "set", "token", input="x" * 20, env=env, check=True)
    airlock.write(airlock.home / "vault/master.key.old", key.read_text(), 0o600)
    done = airlock.cli("store", "backup", "-", text=False, check=True)
    assert key.read_bytes() not in done.stdout
    assert f"lacks the master key {key}" in done.stderr.decode()
    done = airlock.cli("store", "backup", "--with-key", "-", text=False, check=True)
    assert done.stdout.count(key.read_bytes()) == 2


def test_a_backup_says_that_it_has_the_stores_passwords(airlock, postgres_store, shared):
    done = airlock.cli("store", "backup", "-", text=False, check=True)
    assert postgres_store.password.encode() in done.stdout
    assert b"with any password" in done.stderr
    assert postgres_store.password.encode() not in done.stderr


def volume_file(home, volume):
    path = home / "volumes" / volume / "files/f"
    path.parent.mkdir(parents=True)
    path.write_text(volume)
    return path


def test_no_file_is_restored_as_a_link_to_another_volumes(airlock):
    """As it would be if its inode had been the other's earlier in the backup."""
    airlock.cli("key", "create", "a", check=True)
    first, second = volume_file(airlock.home, "a"), volume_file(airlock.home, "b")
    second.with_name("g").hardlink_to(first)
    second.with_name("h").hardlink_to(first)
    airlock.cli("store", "backup", "b.tar", check=True)
    with tarfile.open(airlock.work_path("b.tar")) as tar:
        links = {member.name: member.linkname for member in tar if member.islnk()}
    assert links == {"volumes/b/files/h": "volumes/b/files/g"}


def test_attributes_come_back_whatever_their_names(airlock):
    airlock.cli("key", "create", "a", check=True)
    path, name = volume_file(airlock.home, "a"), "user." + "é" * 120
    os.setxattr(path, name, b"\0\n")
    airlock.cli("store", "backup", "b.tar", check=True)
    start_afresh(airlock)
    airlock.cli("store", "restore", "b.tar", check=True)
    assert {it: os.getxattr(path, it) for it in os.listxattr(path)} == {name: b"\0\n"}


def test_too_many_attributes_do_not_spoil_the_backup(airlock):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as roomy:
        path = volume_file(Path(roomy), "a")
        try:
            for number in range(20):
                os.setxattr(path, f"user.{number}", bytes(60000))
        except OSError:
            pytest.skip("needs a tmpfs with attributes")
        done = airlock.cli("store", "backup", "b.tar", env={"AIRLOCK_HOME": roomy})
    airlock.cli("store", "restore", "b.tar", check=True)
    assert (airlock.home / path.relative_to(roomy)).read_text() == "a"
    assert done.returncode == 3
    assert "attributes of volumes/a/files/f" in done.stderr


def test_an_attribute_that_cannot_be_restored_is_named_and_the_rest_is_kept(airlock):
    owners = airlock.cli("store", "backup", "-", text=False, check=True).stdout[-33:-32]
    start_afresh(airlock)
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as tar:
        odd = tarfile.TarInfo("odd\x1b")
        odd.pax_headers = {"SCHILY.xattr.unknown.name": "x"}
        tar.addfile(odd)
        tar.addfile(tarfile.TarInfo("plain"))
    whole = data.getvalue() + b"airlock backup\1" + owners
    airlock.write("b.tar", whole + hashlib.sha256(whole).digest())
    done = airlock.cli("store", "restore", "b.tar")
    assert done.returncode == 3
    assert "odd" in done.stderr
    assert "\x1b" not in done.stderr
    assert sorted(path.name for path in airlock.home.iterdir()) == ["odd\x1b", "plain"]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda data: data[:-1], "cut short"),
        (lambda data: b"", "cut short"),
        (lambda data: data[:700] + bytes([data[700] ^ 1]) + data[701:], "damaged"),
        (lambda data: data[:-34] + b"\2" + data[-33:], "format 2"),
    ],
    ids=["short", "empty", "altered", "newer"],
)
def test_a_bad_backup_restores_nothing(airlock, spoil, words):
    airlock.cli("key", "create", "a", check=True)
    whole = airlock.cli("store", "backup", "-", text=False, check=True).stdout
    start_afresh(airlock)
    assert words in airlock.cli("store", "restore", airlock.write("b.tar", spoil(whole))).stderr
    assert not list(airlock.home.iterdir())
