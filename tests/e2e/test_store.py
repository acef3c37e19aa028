"""What the vault keeps on disk: the master key, the store and its formats."""

import base64
import functools
import os
import resource
import shutil
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from support import canary, wait_until
from support.policies import credentialed, policy
from support.vault import Refused, Vault, sql, stored

API = "api.example.com"
UUID = "123e4567-e89b-42d3-a456-426614174000"
# Made by the airlock of each format, with FIXTURE_KEY. Never regenerate one.
FIXTURES = Path(__file__).parents[1] / "contract/fixtures"
FIXTURE_KEY = bytes(range(32)).hex()


def refusal(airlock, *options, **keywords):
    """The error of a `secret set`, which must leave the store as it was."""
    store = airlock.home / "store.db"
    before = store.read_bytes()
    done = airlock.cli("secret", "set", "token", *options, input="value", **keywords)
    assert done.returncode == 1
    assert store.read_bytes() == before
    return done.stderr


def files(airlock):
    return [path for path in airlock.home.rglob("*") if path.is_file()]


@pytest.mark.each_user
def test_files_are_private_and_hold_no_value(airlock):
    value = canary().encode()
    airlock.cli("secret", "set", "token", input=value, umask=0, check=True)
    assert airlock.home.stat().st_mode & 0o777 == 0o700
    assert {"master.key", "store.db"} <= {path.name for path in files(airlock)}
    for path in files(airlock):
        assert path.stat().st_mode & 0o777 == 0o600, path
        for spelling in [value, value.hex().encode(), base64.b64encode(value)]:
            assert spelling not in path.read_bytes()


@pytest.mark.parametrize("verb", ["set", "rm"])
def test_not_even_the_sealed_form_of_an_old_value_remains(airlock, verb):
    airlock.secret("token", canary() * 300)
    ((sealed,),) = sql(airlock, "SELECT sealed FROM secrets")
    airlock.cli("secret", verb, "token", input="new", check=True)
    disk = b"".join(path.read_bytes() for path in files(airlock))
    assert not any(sealed[at : at + 16] in disk for at in range(0, len(sealed) - 16, 256))


# The master key


def test_the_operator_may_supply_the_key_in_any_of_three_ways(airlock):
    key = os.urandom(32)
    in_hex = airlock.write("hex.key", key.hex().upper() + "\r\n", 0o400)
    in_base64 = airlock.write("base64.key", base64.b64encode(key) + b"\n", 0o640)
    airlock.secret("flag", "1", "--master-key-file", "hex.key")
    variable = {"AIRLOCK_MASTER_KEY_FILE": str(in_base64)}
    airlock.cli("secret", "set", "variable", input="2", env=variable, check=True)
    assert "master.key is missing" in refusal(airlock)
    airlock.write(airlock.home / "config.yaml", f"master_key_file: {in_hex}\n")
    airlock.secret("file", "3")
    assert stored(airlock, in_hex) == {"flag": b"1", "variable": b"2", "file": b"3"}
    assert not (airlock.home / "vault/master.key").exists()


def test_a_key_that_the_operator_names_is_never_made_up(airlock):
    done = airlock.cli("secret", "list", "--master-key-file", "absent.key")
    assert done.returncode == 1
    assert "absent.key is missing" in done.stderr
    assert list(airlock.work.iterdir()) == []


def test_a_wrong_key_is_refused_even_by_a_vault_that_has_the_right_one(airlock):
    airlock.secret("token")
    wrong = airlock.write("wrong.key", os.urandom(32).hex(), 0o600)
    with Vault(airlock) as vault:
        lease = vault.lease(credentialed(API))
        lease.update()
        assert "is not the one that sealed" in refusal(airlock, "--master-key-file", wrong)
        assert lease.sign(API), "the vault's other clients carry on"


def test_a_lost_key_is_not_replaced(airlock):
    value, key = airlock.secret("token"), airlock.home / "vault/master.key"
    backup = key.rename(airlock.work / "backup.key")
    assert "restore the key" in refusal(airlock)
    assert not key.exists()
    backup.rename(key)
    airlock.cli("secret", "list", check=True)
    assert stored(airlock) == {"token": value.encode()}


def test_a_key_that_others_can_read_or_change_is_refused(airlock):
    airlock.secret("token")
    for mode in [0o644, 0o602, 0o660]:
        (airlock.home / "vault/master.key").chmod(mode)
        assert "open to other users; chmod 600" in refusal(airlock)


def test_a_malformed_key_is_refused_and_not_quoted(airlock):
    airlock.secret("token")
    for text in ["", "ab" * 31, "ab" * 33, "xy" * 32, "correct horse", "ab" * 5000]:
        error = refusal(airlock, "--master-key-file", airlock.write("bad.key", text, 0o600))
        assert "is not 32 bytes in hexadecimal or base64" in error
        assert not text or text[:12] not in error
    os.mkfifo(airlock.work / "pipe", 0o600)
    for other in ["pipe", "."]:
        assert "not a regular file" in refusal(airlock, "--master-key-file", other)


# Damage


@pytest.mark.parametrize(
    "change",
    [
        "hosts = ''",
        f"hosts = '{API},evil.example'",
        f"id = '{UUID}'",
        "sealed = x''",
        "sealed = substr(sealed, 1, length(sealed) - 1)",
        "sealed = (SELECT sealed FROM secrets WHERE name = 'other')",
        "hosts = char(27) || '[2J', id = char(27) || '[2J'",
    ],
)
def test_an_altered_row_is_never_used_and_harms_no_other(airlock, change):
    airlock.secret("token", None, "--host", API)
    other = airlock.secret("other", None, "--host", API)
    sql(airlock, f"UPDATE secrets SET {change} WHERE name = 'token'")
    listing = airlock.cli("secret", "list", check=True).stdout
    assert [line.split()[-1] for line in listing.splitlines()] == [API, "(damaged)"]
    assert "\x1b" not in listing
    with Vault(airlock) as vault:
        with pytest.raises(Refused, match="token is damaged"):
            vault.authority(credentialed(API))
        assert vault.lease(credentialed(API)).update() == {"token": "damaged"}
        assert vault.lease(credentialed(API, secret="other")).update() == {"other": other}
    assert "airlock secret rm token" in refusal(airlock)
    airlock.cli("secret", "rm", "token", check=True)
    airlock.secret("token")


@pytest.mark.parametrize(("tenant", "name"), [("thief", "token"), ("default", "renamed")])
def test_a_row_does_not_open_under_another_tenant_or_name(airlock, tenant, name):
    airlock.secret("token")
    sql(airlock, "UPDATE secrets SET tenant = ?, name = ?", tenant, name)
    with Vault(airlock) as vault:
        lease = vault.lease(credentialed(API, secret=name), tenant=tenant)
        assert lease.update() == {name: "damaged"}


def test_a_damaged_file_is_reported_and_left_for_repair(airlock):
    airlock.secret("token")
    store = airlock.home / "store.db"
    whole = store.read_bytes()
    sql(airlock, "DELETE FROM ca_seed")
    assert "restore it from a backup" in refusal(airlock)
    for content in [whole[:5000], b"not a database\n" * 100]:
        store.write_bytes(content)
        assert f"{store}: " in refusal(airlock)
    store.write_bytes(whole)
    assert airlock.cli("secret", "list", check=True).stdout.startswith("token ")


def test_a_write_that_fails_is_reported_and_loses_nothing(airlock):
    kept = airlock.secret("token")
    wait_until(lambda: not airlock.pids("airlock-vault"), "the vault to leave")
    room = (airlock.home / "store.db").stat().st_size
    limit = functools.partial(resource.setrlimit, resource.RLIMIT_FSIZE, (room, room))
    done = airlock.cli("secret", "set", "token", input="x" * 16000, preexec_fn=limit)
    assert done.returncode == 1
    assert "store.db: disk I/O error" in done.stderr
    assert stored(airlock) == {"token": kept.encode()}


# Formats


def test_a_newer_format_is_refused_untouched(airlock):
    airlock.secret("token")
    sql(airlock, "PRAGMA user_version = 1000")
    assert "has format 1000" in refusal(airlock)
    assert "upgrade airlock" in refusal(airlock)


def test_another_programs_database_is_refused_untouched(airlock):
    airlock.home.mkdir()
    sql(airlock, "CREATE TABLE theirs (x)")
    assert "not an airlock store" in refusal(airlock)


def test_the_format_of_today_has_a_fixture(airlock):
    airlock.secret("token")
    ((version,),) = sql(airlock, "PRAGMA user_version")
    schema = sql(airlock, "SELECT sql FROM sqlite_master ORDER BY name")
    shutil.copyfile(FIXTURES / f"store-{version}.db", airlock.home / "store.db")
    assert sql(airlock, "SELECT sql FROM sqlite_master ORDER BY name") == schema


@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("store-*.db")), ids=lambda path: path.stem)
def test_a_store_of_every_format_still_opens(airlock, fixture):
    airlock.mkdir(airlock.home)
    airlock.mkdir(airlock.home / "vault")
    airlock.write(airlock.home / "vault/master.key", FIXTURE_KEY, 0o600)
    airlock.write(airlock.home / "store.db", fixture.read_bytes(), 0o600)
    with Vault(airlock) as vault:
        assert vault.lease(credentialed(API, secret="free")).update() == {"free": "canary-free"}
        assert vault.lease(credentialed(API, secret=UUID)).update() == {UUID: "canary-bound"}
        elsewhere = credentialed("other.example", secret="bound")
        assert vault.lease(elsewhere).update() == {"bound": "forbidden"}
        key = vault.authority(policy(API), "one").public_key()
    point = key.public_bytes(Encoding.X962, PublicFormat.CompressedPoint)
    assert point.hex() == fixture.with_suffix(".ca").read_text().strip()
    airlock.secret("new")
