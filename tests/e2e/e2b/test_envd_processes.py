"""The Process service, on the wire."""

import base64
import contextlib
import hashlib
import http.client
import os
import select
import socket
from concurrent.futures import ThreadPoolExecutor, as_completed

import httpx
import pytest

from support import PATIENCE, wait_until
from support.envd import STREAM, Envd, as_user, code, envelope, output
from support.sessions import MIB, b64


@pytest.fixture
def envd(e2b):
    return Envd(e2b)


def test_how_a_command_ends(envd):
    def end(script, **keywords):
        *_, last, frame = envd.run(script, **keywords)
        assert frame == {}
        return last["end"]

    assert end("true") == {"exitCode": 0, "exited": True, "status": "exit status 0"}
    assert end("exit 137")["error"] == "exit status 137"
    killed = "signal: terminated"
    assert end("kill $$") == {"exitCode": -1, "exited": False, "status": killed, "error": killed}
    assert end("", program="/none")["exitCode"] == 127

    with envd.start("sleep 600", {"connect-timeout-ms": "600000"}, tag="t") as events:
        pid = next(events)["start"]["pid"]
        assert envd.process("SendSignal", process={"tag": "t"}, signal=9).json() == {}
        assert next(events)["end"]["status"] == "signal: killed"
    with envd.connect(pid=pid) as events:
        assert [next(iter(event), None) for event in events] == ["start", "end", None]


def test_a_deadline_kills_a_command_that_was_left(envd):
    with envd.start("sleep 600", {"connect-timeout-ms": "1500"}) as events:
        next(events)
    wait_until(lambda: not envd.process("List").json()["processes"], "the kill")


def test_a_quiet_stream_is_kept_alive(envd):
    with envd.start("sleep 600", {"keepalive-ping-interval": "1"}) as events:
        assert [next(events), next(events)][1] == {"keepalive": {}}


def test_no_event_splits_a_character(envd):
    with envd.start(r"printf 'a\360\237'; read _; printf '\230\200b\342'") as events:
        pid = next(events)["start"]["pid"]
        assert output([next(events)]) == b"a"
        envd.send("\n", pid=pid)
        pieces = [output([event]) for event in events if "data" in event]
    assert pieces == ["\N{GRINNING FACE}b".encode(), b"\xe2"]


def test_a_command_outlasts_the_server_and_replays_nothing(e2b, envd):
    with envd.start("echo early; cat") as events:
        pid = next(events)["start"]["pid"]
        assert output([next(events)]) == b"early\n"
        e2b.server.kill()
    e2b.server.start()
    with envd.connect(pid=pid) as events:
        assert next(events) == {"start": {"pid": pid}}
        assert envd.send("late", pid=pid).json() == {}
        for _ in range(2):
            assert envd.process("CloseStdin", process={"pid": pid}).status_code in (200, 404)
        assert output(events) == b"late"


def test_commands_and_watchers_outlast_a_pause(e2b, envd):
    with envd.start("cat") as events:
        pid = next(events)["start"]["pid"]
    watcher = envd.files("CreateWatcher", path="~").json()
    assert e2b.api.post(f"/sandboxes/{envd.id}/pause").status_code == 204
    for refused in envd.http.get("/health"), envd.process("List"), envd.download("f"):
        assert code(refused) == (502, 502)
        assert "was not found" in refused.json()["message"]
    assert e2b.api.post(f"/sandboxes/{envd.id}/connect", json={"timeout": 300}).status_code == 201
    with envd.connect(pid=pid) as events:
        next(events)
        envd.send("back", pid=pid)
        assert output([next(events)]) == b"back"
    envd.sh("mkdir d")
    assert envd.files("GetWatcherEvents", **watcher).json()["events"][0]["name"] == "d"


def test_a_stream_says_that_its_sandbox_has_gone(e2b, envd):
    with envd.start("sleep 600") as events:
        next(events)
        e2b.api.delete(f"/sandboxes/{envd.id}")
        error = list(events)[-1]["error"]
    assert (error["code"], "killed" in error["message"]) == ("unavailable", True)


def test_much_input_arrives_in_order(envd):
    pieces = [os.urandom(size) for size in (3 * MIB, 0, 1, MIB // 2, 7)]
    with envd.start("sha256sum", tag="sum") as events:
        next(events)
        assert envd.send(pieces[0], tag="sum").json() == {}
        messages = [{"start": {"process": {"tag": "sum"}}}, {"keepalive": {}}]
        messages += [{"data": {"input": {"stdin": b64(piece)}}} for piece in pieces[1:]]
        with envd.stream("/process.Process/StreamInput", map(envelope, messages)) as answers:
            assert list(answers) == [{}, {}]
        envd.process("CloseStdin", process={"tag": "sum"})
        assert output(events).split()[0].decode() == hashlib.sha256(b"".join(pieces)).hexdigest()


def test_unread_input_is_bounded(envd):
    def send(tag):
        return envd.send(bytes(11 * MIB), tag=tag).status_code

    for tag in "abcd":
        with envd.start("sleep 600", tag=tag) as events:
            next(events)
    with ThreadPoolExecutor() as pool:
        sendings = [pool.submit(send, tag) for tag in "abcd"]
        try:
            assert next(as_completed(sendings, PATIENCE)).result() == 429
        finally:
            envd.e2b.api.delete(f"/sandboxes/{envd.id}")


def open_input(envd, sent):
    """A StreamInput whose body goes no further than that."""
    host, _, port = envd.e2b.server.address.rpartition(":")
    sock = socket.create_connection((host, port), PATIENCE)
    with contextlib.suppress(ConnectionError):
        sock.sendall(
            b"POST /process.Process/StreamInput HTTP/1.1\r\nhost: localhost\r\n"
            b"content-type: application/connect+json\r\ncontent-length: 99999999\r\n"
            b"x-access-token: %s\r\n\r\n%s" % (envd.sandbox["envdAccessToken"].encode(), sent)
        )
    return sock


def test_an_idle_input_stream_keeps_no_message(airlock, serve_e2b):
    airlock.env["ASAN_OPTIONS"] = "quarantine_size_mb=0"
    envd, peaks = Envd(serve_e2b()), []
    heavy = {"data": {"input": {"stdin": b64("x")}}, "unknown": [{}] * 30000}
    with envd.start("cat", tag="t") as events, contextlib.ExitStack() as stack:
        next(events)
        sent = envelope({"start": {"process": {"tag": "t"}}}) + envelope(heavy)
        for _ in range(10):
            stack.enter_context(open_input(envd, sent))
            assert output([next(events)]) == b"x"
            peaks.append(envd.server_peak())
    assert peaks[-1] - peaks[0] < 24 * MIB


def test_unfinished_messages_count_against_their_tenant(envd):
    unfinished = envelope({"keepalive": "x" * (MIB - 100)})[:-1]
    with contextlib.ExitStack() as stack:
        socks = [stack.enter_context(open_input(envd, unfinished)) for _ in range(170)]
        answer = http.client.HTTPResponse(select.select(socks, [], [], PATIENCE)[0][0])
        answer.begin()
        assert b"resource_exhausted" in answer.read()


def test_streamed_input_may_end_its_command(envd):
    def messages(pid, *more):
        yield envelope({"start": {"process": {"pid": pid}}})
        yield (line := envelope({"data": {"input": {"stdin": b64("\n")}}}))
        list(events)
        yield from (line for _ in more)

    for more, last in ((), None), (("again",), "not_found"):
        with envd.start("read _") as events:
            body = messages(next(events)["start"]["pid"], *more)
            with envd.stream("/process.Process/StreamInput", body) as answers:
                assert list(answers)[-1].get("error", {}).get("code") == last


def test_a_reader_that_lags_loses_nothing_and_delays_no_input(envd):
    with envd.start(f"head -c {24 * MIB} /dev/zero; head -n 1") as events:
        pid = next(events)["start"]["pid"]
        for piece in "a", "b", "\n":
            envd.sh("sleep 0.2")
            assert envd.send(piece, pid=pid).json() == {}
        data = [base64.b64decode(e["data"]["stdout"]) for e in events if "data" in e]
    assert b"".join(data) == bytes(24 * MIB) + b"ab\n"


def test_what_cannot_be_done_is_refused_by_name(envd):
    def refusal(**keywords):
        (frame,) = envd.run("true", **keywords)
        return frame["error"]["code"]

    assert refusal(headers=as_user("nemo")) == "unauthenticated"
    assert refusal(process={"cwd": "none"}) == "invalid_argument"
    with envd.connect(pid=4242) as events:
        assert next(events)["error"]["code"] == "not_found"

    good = envelope({"process": {"cmd": "true"}})
    for body, headers, status in [
        (b"", {}, 400),
        (good[:-1], {}, 400),
        (good + good, {}, 400),
        (b"\0\xff\xff\xff\xff", {}, 413),
        (b"\1" + good[1:], {}, 501),
        (envelope([]), {}, 400),
        (envelope({"process": {"cmd": "true", "envs": {"A=": ""}}}), {}, 400),
        (envelope({"process": {"cmd": "a\0"}}), {}, 400),
        (good, {"connect-timeout-ms": "-1"}, 400),
        (good, {"content-type": "application/connect+proto"}, 415),
        (good, {"authorization": "Basic !"}, 401),
        (good, {"x-access-token": "wrong"}, 401),
    ]:
        response = envd.http.post("/process.Process/Start", content=body, headers=STREAM | headers)
        assert response.status_code == status, (body, response.text)

    with envd.start("sleep 600", stdin=False) as events:
        pid = next(events)["start"]["pid"]
    named, wrong = {"process": {"pid": pid}}, (412, "failed_precondition")
    assert code(envd.send("x", pid=pid)) == wrong
    assert code(envd.process("SendInput", **named, input={"pty": ""})) == wrong
    assert code(envd.process("Update", **named, pty={})) == wrong
    assert code(envd.process("SendSignal", **named, signal=2)) == (501, "unimplemented")
    assert code(envd.send("x")) == (400, "invalid_argument")
    for messages in [{"data": {}}], [{"start": named}, {"start": named}]:
        with envd.stream("/process.Process/StreamInput", map(envelope, messages)) as answers:
            assert next(answers)["error"]["code"] == "invalid_argument"

    other = Envd(envd.e2b)
    assert code(other.process("SendSignal", **named, signal=9)) == (404, "not_found")


def test_a_server_that_is_leaving_does_not_wait_for_streams(e2b, envd):
    with envd.start("sleep 600") as events:
        next(events)
        assert e2b.server.stop() == 0
        with pytest.raises(httpx.TransportError):
            list(events)
