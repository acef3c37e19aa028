"""The Filesystem service and /files, on the wire."""

import base64
import gzip
import hashlib
import socket
import zlib

import pytest

from support import PATIENCE, bulk, wait_until
from support.envd import Envd, as_user, code
from support.sessions import MIB

FORM = {"content-type": 'multipart/form-data; boundary="b"'}


@pytest.fixture
def envd(e2b):
    return Envd(e2b)


def part(filename, content, name="file"):
    head = f'--b\r\nContent-Disposition: form-data; name="{name}"; filename="{filename}"\r\n\r\n'
    return head.encode() + content + b"\r\n"


def test_the_user_owns_what_is_made_anywhere(serve_e2b, small_template, ids):
    envd = Envd(serve_e2b(base=small_template))
    if ids == "one":
        assert envd.upload("f", b"x").status_code == 200
        assert "only uid" in envd.upload("f", b"y", username="root").text
        assert envd.download("f").content == b"x"
        return
    assert envd.upload("/app/in/f", b"x").status_code == 200
    assert envd.files("MakeDir", path="/data").json()["entry"]["owner"] == "user"
    assert envd.sh("stat -c %U:%G /app /app/in /app/in/f").split() == ["user:user"] * 3
    assert envd.upload("f", b"y", username="root").json()[0]["path"] == "/root/f"
    assert envd.sh("id -u; stat -c %U f; chmod 0 f", headers=as_user("root")) == "0\nroot\n"
    assert envd.download("/root/f").content == b"y"
    assert envd.run("cat /root/f")[-2]["end"]["exitCode"] == 1


def test_metadata_is_kept_and_replaced(serve_e2b, small_template):
    envd = Envd(serve_e2b(base=small_template))
    assert envd.upload("f", b"", {"X-Metadata-Key": "a=b"}).json()[0]["metadata"] == {"key": "a=b"}
    assert envd.files("ListDir").json()["entries"][-1]["metadata"] == {"key": "a=b"}
    assert code(envd.upload("f", b"", {"x-metadata-k": "v" * 5000})) == (400, 400)
    assert envd.upload("f", b"").json() == [{"name": "f", "type": "file", "path": "/home/user/f"}]


def test_forms(envd):
    tricky = b"\r\n--\r\n-b\r\n--"
    parts = [part("skipped", b"x", "note"), part('q\\"\\n;', tricky)]
    parts += [part(f"d/{n}", b"%d" % n) for n in range(300)]
    body = b"preamble\r\n" + b"".join(parts) + b"--b--\r\nepilogue"
    for content, headers in (body, {}), (gzip.compress(body), {"content-encoding": "gzip"}):
        written = envd.upload("", content, FORM | headers).json()
        assert [entry["name"] for entry in written] == ['q"\\n;', *map(str, range(300))]
    assert (envd.download('q"\\n;').content, envd.download("d/299").content) == (tricky, b"299")


def test_a_bad_upload_leaves_the_old_file(envd):
    zipped, end = {"content-encoding": "gzip"}, b"--b--"
    envd.upload("f", b"old")
    for path, content, headers in [
        ("f", gzip.compress(b"new")[:-4], zipped),
        ("f", b"not gzip", zipped),
        ("f", b"new", {"content-encoding": "br"}),
        ("f", b"new", {"content-type": "text/plain"}),
        ("f", part("f", b"new") + end, {"content-type": "multipart/form-data"}),
        ("f", part("a", b"new") + part("b", b"new") + end, FORM),
        ("", b"new", {}),
        ("", part("f", b"new"), FORM),
        ("", part("", b"new") + end, FORM),
        ("", part("f" * 20000, b"new") + end, FORM),
        ("", gzip.compress(part("f", bytes(17 * MIB), "note") + end), FORM | zipped),
        ("f/beneath", b"new", {}),
        ("/tmp", b"new", {}),
    ]:
        assert code(envd.upload(path, content, headers)) == (400, 400), (path, content[:80])
    assert code(envd.upload("f", b"new", username="nemo")) == (401, 401)
    assert code(envd.upload("/dev/full", b"new")) == (507, 507)

    host, _, port = envd.e2b.server.address.rpartition(":")
    with socket.create_connection((host, port), PATIENCE) as sock:
        sock.sendall(
            b"POST /files?path=f HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n"
            b"content-type: application/octet-stream\r\nexpect: 100-continue\r\n"
            b"x-access-token: %s\r\n\r\nnew" % envd.sandbox["envdAccessToken"].encode()
        )
        assert sock.recv(12) == b"HTTP/1.1 100"
    wait_until(lambda: envd.e2b.server.log("request")[-1]["status"] == 499, "the server to notice")
    assert envd.sh("ls -A; cat f") == "f\nold"


def test_downloads(envd):
    envd.upload("é.html", b"0123456789")
    for wanted, status, content, told in [
        ("bytes=2-4", 206, b"234", "bytes 2-4/10"),
        ("bytes=8-", 206, b"89", "bytes 8-9/10"),
        ("bytes=-3", 206, b"789", "bytes 7-9/10"),
        ("bytes=10-", 416, b"", "bytes */10"),
        ("bytes=0-1,4-5", 200, b"0123456789", None),
    ]:
        got = envd.download("é.html", range=wanted)
        assert (got.status_code, got.content) == (status, content)
        assert got.headers.get("content-range") == told
    assert got.headers["content-security-policy"] == "sandbox"
    assert got.headers["content-disposition"].endswith("''%C3%A9.html")
    assert b"Name:" in envd.download("/proc/self/status").content
    assert [envd.download(path).status_code for path in ("none", "/tmp", "")] == [404, 400, 400]


def test_a_page_may_upload_to_a_signed_url(envd):
    digest = hashlib.sha256(f"f:write::{envd.sandbox['envdAccessToken']}".encode()).digest()
    query = {"path": "f", "signature": "v1_" + base64.b64encode(digest).decode().rstrip("=")}
    page = envd.e2b.client({"origin": "https://app.example", "sec-fetch-site": "cross-site"})
    asked = page.options("/files", params=query)
    assert (asked.status_code, asked.headers["access-control-allow-headers"]) == (204, "*")
    sent = page.post("/files", params=query, files={"file": b"x"})
    assert [got.headers["access-control-allow-origin"] for got in (asked, sent)] == ["*", "*"]
    assert envd.download("f").content == b"x"
    assert page.options("/files", params=query | {"path": "g"}).status_code == 401


def test_the_first_process_is_out_of_reach(serve_e2b, small_template):
    """It holds a folder of the host's, and a file service is a copy of it."""
    envd = Envd(serve_e2b(base=small_template))
    assert code(envd.files("Stat", path="/proc/1/fd/4/..")) == (403, "permission_denied")
    assert envd.files("Stat", path="/proc/self/fd/4").status_code in (403, 404)
    assert code(envd.download("/proc/1/mem")) == (403, 403)


def test_paths_and_their_faults(envd):
    envd.sh("mkdir d; cd d; seq 10001 | xargs touch; cd; touch f; ln -s none broken")
    assert len(envd.files("ListDir", path="d").json()["entries"]) == 10001
    assert envd.files("Stat", path="none/../../user/./f").json()["entry"]["path"] == "/home/user/f"
    broken = envd.files("Stat", path="broken").json()["entry"]
    assert ("type" in broken, broken["permissions"]) == (False, "Lrwxrwxrwx")
    invalid, missing = (400, "invalid_argument"), (404, "not_found")
    assert code(envd.files("MakeDir", path="d")) == (409, "already_exists")
    assert code(envd.files("Move", source="none", destination="new/f")) == missing
    assert code(envd.files("Stat", path="new")) == missing
    assert code(envd.files("Stat", as_user("nemo"), path="f")) == (401, "unauthenticated")
    for method in "MakeDir", "ListDir", "CreateWatcher":
        assert code(envd.files(method, path="f")) == invalid
    for path in "", "/", "../..":
        assert code(envd.files("Remove", path=path)) == invalid


def test_watches(e2b, envd):
    watcher = envd.files("CreateWatcher", path="~").json()
    with envd.stream("/filesystem.Filesystem/WatchDir", {"path": "~"}) as events:
        assert next(events) == {"start": {}}
        envd.sh("mkdir a; mv a b; rmdir b")
        streamed = [next(events)["filesystem"] for _ in range(4)]
    kinds = [(event["name"], event["type"].removeprefix("EVENT_TYPE_")) for event in streamed]
    assert kinds == [("a", "CREATE"), ("a", "RENAME"), ("b", "CREATE"), ("b", "REMOVE")]

    e2b.server.kill()
    e2b.server.start()
    assert envd.files("GetWatcherEvents", **watcher).json() == {"events": streamed}
    assert envd.files("GetWatcherEvents", **watcher).json() == {}
    assert envd.files("RemoveWatcher", **watcher).json() == {}
    assert code(envd.files("GetWatcherEvents", **watcher)) == (404, "not_found")
    with envd.stream("/filesystem.Filesystem/WatchDir", {}, {"connect-timeout-ms": "1"}) as events:
        assert list(events)[-1]["error"]["code"] == "deadline_exceeded"


def test_a_watcher_hears_only_of_the_file_that_is_overwritten(envd):
    envd.sh("echo old >note")
    watcher = envd.files("CreateWatcher", path="~").json()
    assert envd.upload("note", b"new").status_code == 200
    events = envd.files("GetWatcherEvents", **watcher).json()["events"]
    assert {event["name"] for event in events} == {"note"}


@pytest.mark.parametrize("mib", [64, pytest.param(1024, marks=pytest.mark.soak)])
def test_transfers_take_flat_memory(airlock, serve_e2b, small_template, mib):
    def form():
        yield part("big", b"")[:-2]
        yield from bulk.blocks(mib)
        yield b"\r\n--b--"

    airlock.env["ASAN_OPTIONS"] = "quarantine_size_mb=0"
    envd = Envd(serve_e2b(base=small_template))
    before = envd.server_peak()
    assert envd.upload("", form(), FORM).status_code == 200
    with envd.http.stream("GET", "/files?path=big") as got:
        assert bulk.read_slowly(got.iter_raw()) == bulk.digest(mib)

    packer, hashed = zlib.compressobj(wbits=31), hashlib.sha1(bytes(64 * MIB)).hexdigest()
    zeros = b"".join(packer.compress(bytes(MIB)) for _ in range(64)) + packer.flush()
    assert envd.upload("big", zeros, {"content-encoding": "gzip"}).status_code == 200
    assert envd.sh("sha1sum big").split()[0] == hashed
    assert envd.server_peak() - before < 24 * MIB
