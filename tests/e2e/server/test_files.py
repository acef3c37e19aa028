"""A sandbox's files through the API."""

import contextlib
import datetime
import hashlib
import json
import os
import signal
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import PATIENCE, wait_until
from support.sessions import MIB, Box, b64, invalid, refusal

MISSING = 404, "not_found", {"resource": "path"}


def count_processes(box):
    return box.get("stats")["pids_current"]


def test_stat_list_and_read(box):
    box.sh("""
        mkdir -p d/sub/deep; printf 0123456789 > d/f; chmod 640 d/f; ln -s sub d/link
        touch -d @86400.5 d/f; mkfifo d/pipe; : > "$(printf 'd/sub/"\\n\\377')"
    """)
    assert box.files("stat", path="d/./f")["entry"] == {
        "path": "/home/user/d/f",
        "name": "f",
        "file_type": "file",
        "size_bytes": 10,
        "mode": 0o640,
        "modified_at": "1970-01-02T00:00:00.500Z",
        "owner_uid": 1000,
        "owner_gid": 1000,
        "symlink_target": None,
        "link_count": 1,
    }
    entries = box.files("list", path="/home/user/d/")["entries"]
    assert [(e["name"], e["file_type"], e["symlink_target"]) for e in entries] == [
        ("f", "file", None),
        ("link", "symlink", "sub"),
        ("pipe", "other", None),
        ("sub", "directory", None),
    ]
    assert [e["name"] for e in box.files("list", path="d", depth=2)["entries"]][4:] == [
        '"\n\ufffd',
        "deep",
    ]
    assert box.files("list", path="d/link/deep") == {"entries": []}
    assert box.files("read", path="d/f", offset=2, length=3) == b"234"
    assert box.files("read", path="d/f", offset=8, length=100) == b"89"
    assert box.files("read", path="d/f", offset=99, length=1) == b""
    assert box.files("read", path="/proc/self/status", length=5) == b"Name:"

    for verb in ("stat", "list", "read", "remove"):
        assert refusal(box.post(f"files:{verb}", path="none", length=1)) == MISSING
    for verb, path in [("read", "d"), ("read", "d/pipe"), ("read", "/dev/zero"), ("list", "d/f")]:
        assert box.post(f"files:{verb}", path=path, length=1).status_code == 400

    box.sh("mkdir many; cd many; seq 10000 | xargs touch")
    assert len(box.files("list", path="many")["entries"]) == 10000
    box.sh("touch many/more")
    assert box.post("files:list", path="many").status_code == 400


def test_writes(box):
    box.sh("echo old > f; chmod 750 f; ln -s f link; ln f before")
    assert box.files("write", path="link", data_base64=b64("new")) == {"bytes_written": 3}
    box.files("write", path="f", data_base64=b64("er"), append=True)
    assert box.sh("cat f before; stat -c %a f; readlink link") == "newerold\n750\nf\n"

    assert refusal(box.post("files:write", path="a/b/c", data_base64="")) == MISSING
    box.files("write", path="a/b/c", data_base64="", parents=True)
    assert box.sh("stat -c '%s %a %u' a/b/c") == "0 644 1000\n"
    box.sh("chmod 444 f; chmod 555 a/b")
    for path in ("f", "a/b/new", "/usr/new"):
        assert box.post("files:write", path=path, data_base64="").status_code == 403
    box.files("write", path="a/b/c", data_base64=b64("in place"))
    assert box.sh("cat a/b/c") == "in place"

    data = os.urandom(16 * MIB)
    box.files("write", path="big", data_base64=b64(data))
    assert box.files("read", path="big", length=len(data)) == data

    entries = [{"path": f"batch/{n}", "data_base64": b64(str(n))} for n in range(256)]
    assert box.files("write_batch", entries=entries, parents=True) == {"files_written": 256}
    entries = [{"path": path, "data_base64": b64("x")} for path in ("batch/0", "none/1")]
    assert refusal(box.post("files:write_batch", entries=entries)) == MISSING
    assert box.sh("cat batch/0 batch/255; ls -A batch | wc -l") == "0255256\n"


def test_a_write_that_is_refused_makes_no_folder(box):
    entries = [{"path": path, "data_base64": ""} for path in ("new/deep/f", "/usr/new/f")]
    assert box.post("files:write_batch", entries=entries, parents=True).status_code == 403
    assert box.sh("ls") == ""


@pytest.mark.parametrize("append", [False, True])
def test_a_full_disk_leaves_the_old_content(server, append):
    box = Box(server, resources={"disk_mib": 8})
    box.sh("mkdir d; echo old > d/f; chmod 555 d")
    params = {"path": "d/f", "append": append}
    too_much = box.api.put(f"{box.path}/files", params=params, content=bytes(6 * MIB))
    assert too_much.status_code == 412
    assert box.files("read", path="d/f", length=9) == b"old\n"
    assert box.api.put(f"{box.path}/files", params=params, content=b"n").status_code == 200
    assert box.sh("cat d/f") == ("old\nn" if append else "n")


def test_mkdir_remove_and_rename(box):
    assert box.files("mkdir", path="a/b") == box.files("mkdir", path="a/b") == {"ok": True}
    assert box.post("files:mkdir", path="a", parents=False).status_code == 409
    assert refusal(box.post("files:mkdir", path="x/y", parents=False)) == MISSING
    box.sh("echo kept > a/b/f; chmod 751 a/b; mkdir outside; : > outside/f; ln -s ~/outside a/l")
    assert box.post("files:remove", path="a").status_code == 409
    assert box.post("files:remove", path="/", recursive=True).status_code == 400

    box.files("rename", old_path="a", new_path="c")
    box.files("rename", old_path="c", new_path="/dev/shm/c")
    assert box.sh("cd /dev/shm; ls -A; cat c/b/f; stat -c %a c/b") == "c\nkept\n751\n"
    assert refusal(box.post("files:rename", old_path="c", new_path="d")) == MISSING
    box.files("remove", path="/dev/shm/c", recursive=True)
    assert box.sh("ls -A /dev/shm outside") == "/dev/shm:\n\noutside:\nf\n"


def test_a_repeat_writes_once(box):
    body = {"path": "a/log", "data_base64": b64("x"), "append": True, "key": "k"}
    assert refusal(box.post("files:write", **body)) == MISSING
    box.files("mkdir", path="a", key="m")
    assert box.files("write", **body) == box.files("write", **body) == {"bytes_written": 1}
    box.server.kill()
    box.server.start()
    box.files("write", **body)
    for _ in range(2):
        box.files("rename", old_path="a/log", new_path="log", key="r")
    box.files("remove", path="a")
    box.files("mkdir", path="a", key="m")
    assert box.sh("cat log; ls -d a") == "xa\n"


def test_a_write_whose_caller_has_left_is_seen_through(box, airlock):
    body = json.dumps({"path": "log", "data_base64": b64("x" * 30000), "append": True})
    headers = {"authorization": f"Bearer {box.server.key}", "idempotency-key": "k"}
    (keeper,) = airlock.pids("airlock-keeper")

    def repeat():
        return box.api.post(f"{box.path}/files:write", content=body, headers=headers)

    def is_claimed():
        with contextlib.closing(sqlite3.connect(airlock.home / "server.db")) as db:
            return db.execute("SELECT 1 FROM replays WHERE status = 0").fetchone()

    os.kill(keeper, signal.SIGSTOP)
    with box.raw(f"POST {box.path}/files:write", headers | {"content-length": len(body)}) as first:
        first.sendall(body.encode())
        wait_until(is_claimed)
    assert repeat().json()["retryable"]
    os.kill(keeper, signal.SIGCONT)
    wait_until(lambda: not is_claimed())
    assert repeat().json() == {"bytes_written": 30000}
    assert box.sh("wc -c < log") == "30000\n"


def test_a_write_whose_outcome_was_lost_is_not_repeated(box, airlock):
    body = {"path": "log", "data_base64": b64("x"), "append": True, "key": "k"}
    (keeper,) = airlock.pids("airlock-keeper")

    def age_claim():
        with contextlib.closing(sqlite3.connect(airlock.home / "server.db")) as db, db:
            change = "UPDATE replays SET expires_at = expires_at - 61000 WHERE status = 0"
            return db.execute(change).rowcount

    os.kill(keeper, signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        pool.submit(box.post, "files:write", **body)
        wait_until(age_claim)
        box.server.kill()
    os.kill(keeper, signal.SIGCONT)
    box.server.start()
    repeat = box.post("files:write", **body)
    assert refusal(repeat) == (409, "conflict", {"reason": "outcome_unknown"})
    assert not repeat.json()["retryable"]


def test_bad_requests_are_refused_by_field(box):
    entry = {"path": "f", "data_base64": ""}
    for verb, body, expected in [
        ("stat", {}, invalid("path", 422)),
        ("stat", {"path": ""}, invalid("path")),
        ("stat", {"path": "a" * 4096}, invalid("path")),
        ("stat", {"path": "/", "user": "nobody-here"}, invalid("user")),
        ("list", {"path": "/", "depth": -1}, invalid("depth")),
        ("read", {"path": "f"}, invalid("length", 422)),
        ("read", {"path": "f", "length": 16 * MIB + 1}, invalid("length")),
        ("write", entry | {"data_base64": "abc"}, invalid("data_base64")),
        ("write", entry | {"data_base64": "a=bc"}, invalid("data_base64")),
        ("write_batch", {"entries": [entry] * 257}, invalid("entries")),
        ("write_batch", {"entries": [entry, {}]}, invalid("entries[1].path", 422)),
        ("write_batch", {"entries": [entry | {"data_base64": "A" * 5 * MIB}]}, invalid("entries")),
        (
            "write_batch",
            {"entries": [entry | {"append": True}], "parents": True},
            invalid("parents"),
        ),
        ("rename", {"old_path": "f"}, invalid("new_path", 422)),
        ("changes_enable", {"roots": [""]}, invalid("roots")),
        ("modified", {"window_seconds": 1, "cursor": "1.1"}, invalid("cursor")),
        ("modified", {"since": "yesterday"}, invalid("since")),
        ("modified", {"cursor": "x"}, invalid("cursor")),
    ]:
        assert refusal(box.post(f"files:{verb}", **body)) == expected, (verb, body)
    assert refusal(box.api.get(f"{box.path}/files")) == invalid("path")
    assert box.sh("ls") == ""


@pytest.mark.as_root
def test_files_are_handled_as_the_request_s_user(box):
    box.files("write", path="/tmp/private", data_base64=b64("x"), user="root")
    box.sh("chmod 600 /tmp/private", user="root")
    assert box.post("files:read", path="/tmp/private", length=1).status_code == 403
    assert box.files("read", path="/tmp/private", length=1, user="root") == b"x"
    box.sh(": > /tmp/mine")
    box.files("write", path="/tmp/mine", data_base64=b64("x"), user="root")
    assert box.sh("stat -c %u /tmp/private /tmp/mine") == "0\n1000\n"

    box.files("changes_enable", user="root")
    assert box.post("files:modified").status_code == 403
    assert box.files("modified", user="root")["monitoring_enabled"]


def test_transfers_of_any_size_take_flat_memory(lean_box, airlock):
    box, source = lean_box, airlock.write("source", os.urandom(MIB) * 96)
    url = f"{box.server.url}{box.path}/files?path=new/big%20file"

    def curl(*options):
        key = f"authorization: Bearer {box.server.key}"
        command = ["curl", "-q", "-fsS", "--noproxy", "*", "-H", key, *options, url]
        return subprocess.run(command, capture_output=True, check=True, timeout=PATIENCE).stdout

    before = box.peak_memory()
    assert curl("-T", source) == b'{"bytes_written":%d}' % (96 * MIB)
    assert hashlib.sha1(curl()).digest() == hashlib.sha1(source.read_bytes()).digest()
    assert box.peak_memory() - before < 24 * MIB

    files = f"{box.path}/files"
    assert box.api.put(files, params={"path": "e"}).json() == {"bytes_written": 0}
    box.api.put(files, params={"path": "e", "append": True}, content=iter([b"a", b"b"]))
    assert box.api.get(files, params={"path": "e"}).content == b"ab"
    for path, mode, append in [("m", "0700", False), ("m", "751", False), ("e", "600", True)]:
        box.api.put(files, params={"path": path, "mode": mode, "append": append})
        assert box.files("stat", path=path)["entry"]["mode"] == int(mode, 8)
    assert refusal(box.api.put(files, params={"path": "m", "mode": "4755"})) == invalid("mode")
    assert refusal(box.api.get(files, params={"path": "none"})) == MISSING
    assert box.api.put(files, params={"path": "/usr/x"}, content=b"x" * MIB).status_code == 403


@pytest.mark.parametrize("query", ["", "&append=true"])
def test_an_abandoned_upload_leaves_the_old_file(box, query):
    box.sh("echo old > f")
    idle = count_processes(box)
    headers = {"authorization": f"Bearer {box.server.key}", "content-length": 9 * MIB}
    with box.raw(f"PUT {box.path}/files?path=f{query}", headers) as connection:
        connection.sendall(b"x" * 8 * MIB)
        wait_until(lambda: count_processes(box) > idle)
        assert box.sh("cat f") == "old\n"
    wait_until(lambda: count_processes(box) == idle, "the service to end")
    assert box.sh("cat f; ls -A") == "old\nf\n"


def test_the_journal_of_changes(box):
    def changed(**query):
        answer = box.files("modified", **query)
        return {f["path"].removeprefix("/home/user/"): f["kinds"] for f in answer["files"]}

    off = box.files("modified")
    assert (off["monitoring_enabled"], off["files"], off["cursor"]) == (False, [], None)
    box.sh("mkdir -p src node_modules; : > src/old")
    enabled = box.files("changes_enable", exclude_globs=["*.log"])
    box.sh("echo > src/a; : > /tmp/t; rm src/old; : > src/x.log; : > node_modules/m")
    first = box.files("modified")
    assert first["observed_since"] == enabled["observed_since"]
    assert {f["root"] for f in first["files"]} == {"/home/user", "/tmp"}
    expected = {"src/a": ["created", "modified"], "/tmp/t": ["created"], "src/old": ["removed"]}
    assert changed() == changed(window_seconds=600) == expected
    assert changed(since="2001-01-01T01:00:00.123456+01:00") == expected
    soon = datetime.datetime.now(datetime.UTC) + datetime.timedelta(minutes=10)
    assert changed(since=soon.isoformat()) == {}

    box.server.kill()
    box.server.start()
    box.sh("chmod 600 src/a")
    assert refusal(box.post("files:changes_enable", roots=["/none"])) == MISSING
    assert changed(cursor=first["cursor"]) == {"src/a": ["chmod"]}
    assert not box.files("modified", cursor=first["cursor"])["overflowed"]

    box.files("changes_enable", roots=["src"], include_globs=["**/*.py"])
    box.sh("mkdir src/p; : > src/p/m.py; : > src/n.py; : > src/n.txt; : > top.py")
    assert changed().keys() == {"src/p/m.py", "src/n.py"}
    assert box.files("modified", cursor=first["cursor"])["overflowed"]
    box.sh("cd src; seq -f %g.py 10001 | xargs touch")
    full = box.files("modified")
    assert full["overflowed"]
    assert len(full["files"]) <= 10000
    assert box.files("changes_disable") == {"monitoring_enabled": False, "observed_since": None}
    assert box.files("modified") == off
