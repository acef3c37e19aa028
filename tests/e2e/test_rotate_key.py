"""airlock secret rotate-key"""

import base64
import contextlib
import fcntl
import itertools
import os
import shutil
import signal
import subprocess

import pytest

from support import machine, wait_until
from support.lasting import Lasting, lab_for, serving
from support.policies import credentialed
from support.scene import API, URL
from support.vault import Refused, Vault, sql, stored

REKEY = 17  # src/wire/vault.h


def rotate(airlock, *options, **keywords):
    return airlock.cli("secret", "rotate-key", *options, **keywords)


def operators_key(airlock, text=None, mode=0o600):
    key = airlock.write(airlock.mkdir("keys") / "master", text or os.urandom(32).hex(), mode)
    airlock.env["AIRLOCK_MASTER_KEY_FILE"] = str(key)
    return key


def fill(airlock):
    """Secrets of two tenants, by name, as stored() gives them."""
    values = {
        "a": airlock.secret("a", None, "--host", API),
        "b": airlock.secret("b", "b" * 16384, "--tenant", "acme"),
    }
    return {name: value.encode() for name, value in values.items()}


@pytest.mark.each_user
def test_everything_is_sealed_under_a_new_key(airlock):
    values, key = fill(airlock), airlock.home / "vault/master.key"
    old, listed = airlock.write("old", key.read_text(), 0o600), airlock.cli("secret", "list").stdout
    sealed = sql(airlock, "SELECT sealed FROM secrets UNION SELECT sealed FROM ca_seed")
    assert "under a new key" in rotate(airlock, check=True).stdout
    assert key.read_text() != old.read_text()
    assert (stored(airlock), airlock.cli("secret", "list").stdout) == (values, listed)
    assert "not the one" in airlock.cli("secret", "list", "--master-key-file", old).stderr
    disk = b"".join(path.read_bytes() for path in airlock.home.rglob("*") if path.is_file())
    assert not any(text[-16:] in disk for (text,) in sealed)
    assert old.read_bytes().strip() not in disk


def test_a_damaged_record_is_not_vouched_for(airlock):
    fill(airlock)
    sql(airlock, "UPDATE secrets SET hosts = '' WHERE name = 'a'")
    assert "left as they were: 1" in rotate(airlock, check=True).stdout
    assert "(damaged)" in airlock.cli("secret", "list").stdout
    assert "(damaged)" not in airlock.cli("secret", "list", "--tenant", "acme").stdout


@pytest.mark.each_user
def test_a_running_sandbox_goes_on_and_never_sees_the_new_key(airlock, scene):
    key = operators_key(airlock)
    old, s = key.read_text(), scene(options=["--mount", f"{key.parent}:/keys"])
    s.curl(URL)
    rotate(airlock, "--drop-old", check=True)
    assert key.read_text().strip() != old
    assert s.sandbox.sh("cat /keys/* 2>/dev/null; true").stdout == ""
    s.curl(URL)
    assert s.origin.last.headers.get("authorization") == s.bearer
    # Another vault, with the file that the run named, signs for the CA that the sandbox has.
    for name in ("airlock-vault", "airlock-gateway"):
        (pid,) = airlock.pids(name)
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda pid=pid: not machine.alive(pid))
    token = airlock.secret("token")
    wait_until(lambda: s.sandbox.sh(f"curl -s {URL}; true").stdout == "ok")
    assert s.origin.last.headers.get("authorization") == f"Bearer {token}"


def test_snapshots_and_webhook_secrets_are_unaffected(request):
    with lab_for(request, "namespace") as lab, serving(lab) as server:
        server.new_key("app")
        secret = lab.cli("key", "webhook-secret", "app", check=True).stdout
        box = Lasting(server)
        box.change()
        box.do("suspend", "suspended")
        rotate(lab, check=True)
        box.do("resume", "running")
        box.check(memory=False)
        assert lab.cli("key", "webhook-secret", "app", check=True).stdout == secret


def test_two_state_folders_share_a_key_file(airlock):
    key, other = operators_key(airlock), {"AIRLOCK_HOME": str(airlock.work / "other")}
    old, values = key.read_text(), fill(airlock)
    airlock.cli("secret", "set", "c", input="c", env=other, check=True)
    assert "--keep-old" in rotate(airlock).stderr
    with key.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert "lock the master key" in rotate(airlock, "--keep-old").stderr
    assert key.read_text() == old
    rotate(airlock, "--keep-old", check=True)
    first, new = key.read_text().split()
    assert first == old
    assert "already sealed" in rotate(airlock, "--keep-old").stderr
    rotate(airlock, "--drop-old", env=other, check=True)
    assert (key.read_text(), stored(airlock, key)) == (new + "\n", values)
    assert "(any host)" in airlock.cli("secret", "list", env=other).stdout


@pytest.mark.as_user
def test_a_read_only_file_takes_the_operators_own_key(airlock):
    old, new = os.urandom(32).hex(), os.urandom(32).hex()
    key = operators_key(airlock, old, 0o400)

    def provide(text):
        key.unlink()
        airlock.write(key, text, 0o400)

    values = fill(airlock)
    assert "add a new key as its last line" in rotate(airlock, "--keep-old").stderr
    provide(f"{old}\n{new}\n")
    assert "is read-only" in rotate(airlock, "--drop-old").stderr
    rotate(airlock, "--keep-old", check=True)
    provide(new)
    assert stored(airlock, key) == values


@pytest.mark.parametrize("cut", [1, 30, 44, 64])
def test_a_line_that_a_power_cut_left_half_written(airlock, cut):
    old = base64.b64encode(os.urandom(32)).decode()
    key = operators_key(airlock, old)
    values = fill(airlock)
    key.write_text(f"{old}\n{os.urandom(32).hex()[:cut]}")
    rotate(airlock, "--drop-old", check=True)
    assert stored(airlock, key) == values
    key.write_text(f"{os.urandom(32).hex()[:cut]}{old[cut:]}\n{key.read_text()}")
    assert "(damaged)" not in airlock.cli("secret", "list", check=True).stdout


@contextlib.contextmanager
def tampering(airlock, injection):
    """With the system calls of the test's own vault."""
    (pid,) = airlock.pids("airlock-vault")
    argv = [
        machine.need("strace"),
        f"--attach={pid}",
        "--output=/dev/null",
        f"--inject={injection}",
    ]
    tracer = airlock.spawn(argv, stderr=subprocess.PIPE)
    with tracer.stderr:
        assert b"attached" in tracer.stderr.readline()
        yield pid
        tracer.terminate()
        tracer.wait()


@pytest.mark.as_root
@pytest.mark.parametrize("fault", ["signal=KILL", "error=EIO"])
@pytest.mark.parametrize("call", ["fsync", "fdatasync", "unlink", "ftruncate"])
def test_a_fault_at_any_step_loses_nothing(airlock, call, fault):
    old = base64.b64encode(os.urandom(32)).decode()
    key, store, backup = operators_key(airlock, old), airlock.home / "store.db", airlock.work / "db"
    token = airlock.secret("token")
    values = fill(airlock) | {"token": token.encode()}
    shutil.copy(store, backup)
    for step in itertools.count(1):
        key.write_text(old)
        shutil.copy(backup, store)
        with Vault(airlock, key) as vault, tampering(airlock, f"{call}:{fault}:when={step}") as pid:
            try:
                vault.call(REKEY, b"\0")
                break
            except (Refused, TypeError):  # the second: it gave no answer
                if fault == "signal=KILL":
                    wait_until(lambda pid=pid: not machine.alive(pid))
        with Vault(airlock, key) as vault:
            assert vault.lease(credentialed(API)).update() == {"token": token}
            rotate(airlock, "--drop-old", check=True)
        assert stored(airlock, key) == values
        assert bytes.fromhex(key.read_text()) != base64.b64decode(old)
    assert step > 1
    assert stored(airlock, key) == values
