"""`airlock audit`, and the log behind it."""

import contextlib
import datetime
import json
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import machine, wait_until
from support.messages import Response
from support.policies import credential, policy, selector
from support.scene import API, OTHER, URL

# Written by version 1 of the format, and never to be changed: later versions must still read it.
VERSION_1 = Path(__file__).parent / "fixtures/audit-1"
ID = "0123456789abcdef"
FILE_MAX = 8 << 20
FLOOD = f"{URL}/flood/" + "a" * 1000
FILES = [f"audit{part}.jsonl" for part in (".first", ".previous", "", ".denied", ".keeper")]


def id_of_latest(airlock):
    return airlock.audit()[0]["reason"].split()[1]


def stored(folder):
    """The records in a log's files, by their number."""
    lines = [line for name in FILES for line in (folder / name).read_text().splitlines()]
    records = sorted(map(json.loads, lines), key=lambda record: record["seq"])
    return {record.pop("seq"): record for record in records}


def lost(record):
    """How many records this one stands for, if it reports a loss."""
    found = re.match(r"(\d+) records? lost here", record.get("reason", ""))
    return int(found[1]) if found and record["kind"] == "sandbox" else 0


@pytest.fixture
def old_log(airlock):
    airlock.home.mkdir(0o700)
    return shutil.copytree(VERSION_1, airlock.home / "ended" / ID)


# What is recorded


@pytest.mark.each_user
def test_a_request_is_recorded_in_full(scene):
    before = datetime.datetime.now(datetime.UTC) - datetime.timedelta(seconds=1)
    s = scene(lambda _: Response(b"created", status=201))
    s.curl("--data", "12345", f"{URL}/v1/things?private=query")
    (record,) = s.audit(kind="http")
    assert before <= datetime.datetime.fromisoformat(record.pop("time"))
    record.pop("duration_ms", None)
    assert record == {
        "v": 1,
        "kind": "http",
        "verdict": "allow",
        "host": API,
        "port": 443,
        "method": "POST",
        "path": "/v1/things",
        "rule": "egress.allow[0]",
        "credential_rule": "api",
        "secret": "token",
        "status": 201,
        "bytes_sent": 5,
        "bytes_received": 7,
    }
    assert sorted(r["kind"] for r in s.audit()) == ["dial", "dns", "http", "sandbox", "sandbox"]


def test_the_listing_has_a_line_for_each_decision(airlock, scene):
    s = scene()
    s.curl(f"{URL}/user", f"https://{OTHER}/")
    records, lines = s.audit(), airlock.cli("audit", check=True).stdout.splitlines()
    assert [line.split()[:3] for line in lines] == [
        [r["time"], r["verdict"], r["kind"]] for r in records
    ]
    assert any(f"GET {API}:443/user 200" in line and "secret=token" in line for line in lines)
    assert any(" deny " in line and f"--allow {OTHER}" in line for line in lines)


def test_the_log_is_private_and_holds_no_secret(airlock, scene):
    s = scene()
    s.curl("--header", "x-note: private-header", "--data", "private-body", f"{URL}/?private-query")
    assert s.audit(kind="http", secret="token")
    log, policy_copy = sorted(airlock.home.glob("ended/*/*"))
    for path in log, policy_copy:
        assert path.stat().st_mode & 0o777 == 0o600
        assert s.token not in path.read_text() and "private" not in path.read_text()


def test_a_path_can_neither_forge_a_record_nor_drive_a_terminal(airlock, scene):
    s = scene()
    forged = '/","verdict":"deny","x":"\\'
    for target in forged, "/\x9b2J\xff", "/\x1b[2J", "/" + "a" * 5000:
        s.connect().get(target)
    first, *_, long = records = s.audit(kind="http")
    assert len(records) == 4
    assert (first["path"], first["verdict"]) == (forged, "allow")
    assert long["path"] == "/" + "a" * 1023
    for options in [], ["--json"]:
        text = airlock.cli("audit", *options, text=False, check=True).stdout.decode()
        assert text.replace("\n", "").isprintable()


def test_a_command_name_stays_text(airlock):
    airlock.run("a\x1b[2J\nb")
    listing = airlock.cli("audit", check=True).stdout
    assert listing.replace("\n", "").isprintable() and "[2J" in listing
    assert listing.count("\n") == len(airlock.audit())


def test_a_running_sandbox_can_be_read_and_a_killed_one_keeps_its_log(airlock, scene):
    s = scene()
    s.curl(URL)
    seen = wait_until(lambda: airlock.audit(kind="http"), "the record")
    name = id_of_latest(airlock)
    s.sandbox.process.kill()
    s.sandbox.process.wait()
    airlock.run("true", check=True)
    assert airlock.audit(name, kind="http") == seen


# Which sandbox


def test_the_latest_is_the_default_and_others_go_by_id(airlock):
    airlock.sh("exit 3")
    first = id_of_latest(airlock)
    airlock.sh("exit 4")
    for name, status in (None, 4), ("latest", 4), (first, 3), (first[:10], 3):
        assert airlock.audit(name)[-1]["reason"] == f"ended with status {status}"


def test_before_any_run_the_remedy_is_given(airlock):
    result = airlock.cli("audit")
    assert (result.returncode, result.stdout) == (1, "")
    assert "airlock run" in result.stderr


@pytest.mark.parametrize(
    ("name", "cause"),
    [("f", "no sandbox"), ("", "no sandbox"), (f"../ended/{ID}", "no sandbox"), ("0123", "more")],
)
def test_a_name_that_picks_no_one_sandbox_is_refused(airlock, old_log, name, cause):
    old_log.with_name(ID[:-1] + "0").mkdir()
    result = airlock.cli("audit", name)
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr


# The size bound


@pytest.fixture
def flooded(scene):
    """A scene in which FLOOD is denied, so that it is answered as fast as can be."""
    machine.need("h2load", machine.SYSTEM_PATH)
    deny = [selector(API, path_prefix="/flood")]
    return scene(policy=policy(API, deny=deny, rules=[credential(API)]))


def test_a_flood_is_bounded_counted_and_hides_no_denied_host(airlock, flooded):
    s = flooded

    def flood(count):
        done = s.sandbox.run("h2load", "-m32", f"-n{count}", FLOOD)
        assert f"{count} 4xx" in done.stdout, done

    s.curl(f"{URL}/first")
    flood(9000)
    s.curl(f"{URL}/erased", f"https://{OTHER}/")
    flood(15000)
    s.curl(f"{URL}/last")
    records = s.audit()

    (folder,) = airlock.home.glob("ended/*")
    sizes = {path.name: path.stat().st_size for path in folder.glob("*.jsonl")}
    assert sorted(sizes) == sorted(FILES) and max(sizes.values()) <= FILE_MAX
    allowed = [r["path"] for r in records if r["kind"] == "http" and r["verdict"] == "allow"]
    assert allowed == ["/first", "/last"]
    assert any(r.get("host") == OTHER and r["verdict"] == "deny" for r in records)
    assert sum(lost(r) or 1 for r in records) == max(stored(folder)) > 24000


def is_at_rest(pid):
    """Gone, or asleep and not woken for a moment."""

    def look():
        with contextlib.suppress(OSError):
            return Path(f"/proc/{pid}/schedstat").read_text()

    before = look()
    time.sleep(0.3)
    return not machine.alive(pid) or (look() == before and machine.process(pid).state == "S")


def test_a_slow_keeper_loses_no_record(airlock, flooded):
    s, count = flooded, 20000
    gateway, keeper = s.sandbox.pid("airlock-gateway"), s.sandbox.process
    # The keeper stops once it has dialled for curl, and before the flood begins.
    s.origin.handler = lambda _: keeper.send_signal(signal.SIGSTOP) or Response(b"ok")
    script = f"curl -s {URL} && h2load -m32 -n{count} {FLOOD}"
    s.sandbox.begin(
        "subprocess.run(script, shell=True, capture_output=True).returncode", script=script
    )
    try:
        wait_until(lambda: machine.process(keeper.pid).state == "T", "the keeper to stop")
        wait_until(lambda: is_at_rest(gateway), "the gateway to rest")
    finally:
        keeper.send_signal(signal.SIGCONT)
    assert s.sandbox.result() == 0
    records = s.audit()
    assert "gateway" not in s.sandbox.stderr
    assert sum(lost(r) or r["verdict"] == "deny" for r in records) == count


# Stored logs


def test_version_1_is_still_read(airlock, old_log):
    assert airlock.cli("audit", ID, check=True).stdout == (VERSION_1 / "listing.txt").read_text()
    records = airlock.audit(ID)
    assert [r for r in records if not lost(r)] == list(stored(VERSION_1).values())
    assert [lost(r) for r in records if lost(r)] == [695, 198]


def test_a_later_version_is_refused_by_name(airlock, old_log):
    (old_log / "audit.jsonl").write_text('{"v":99,"anything":[]}\n')
    result = airlock.cli("audit", ID)
    assert result.returncode == 1
    assert "version 99" in result.stderr and "newer airlock" in result.stderr


def test_damage_is_reported_in_place_and_costs_no_other_record(airlock, old_log):
    whole = airlock.audit(ID)
    log = old_log / "audit.jsonl"
    first, second = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(first[:40] + b"\0\xff\n" + second + second[:50])
    *earlier, damaged, last, torn = airlock.audit(ID)
    assert (earlier, last) == (whole[:-2], whole[-1])
    for loss in damaged, torn:
        assert (lost(loss), loss["verdict"]) == (1, "error") and "damaged" in loss["reason"]


def test_output_that_cannot_be_written_is_an_error(airlock, old_log):
    with open("/dev/full", "wb") as full:
        result = airlock.cli("audit", ID, stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 1 and "No space left" in result.stderr
