"""Sessions over a WebSocket: terminals, input, ports and watches."""

import json
import os
import signal

import pytest
from websockets.exceptions import ConnectionClosedError, InvalidStatus

from support import PATIENCE
from support.sessions import MIB, b64, bearer, messages, output, refusal, types, until

PIECE = 128 << 10
SHOUTER = """
    import socket
    listener = socket.create_server(("127.0.0.1", 7000))
    print("ready")
    peer, _ = listener.accept()
    peer.sendall(peer.makefile("rb").read().upper())
"""


def send(websocket, kind, **fields):
    websocket.send(json.dumps({"type": kind, **fields}))


def send_input(websocket, data):
    for seq, at in enumerate(range(0, len(data), PIECE), 1):
        send(websocket, "input", seq=seq, data_base64=b64(data[at : at + PIECE]))


def test_a_terminal(box):
    terminal = box.session("terminal-sessions", size={"cols": 100, "rows": 30}, env={"A": "b"})
    with box.attach(terminal) as ws:
        events = messages(ws)
        assert types(until(events, "process_started")) == ["attached", "process_started"]
        send(ws, "input", seq=1, data_base64=b64("echo $A$(stty size)\n"))
        assert {"type": "input_accepted", "seq": 1} in until(events, b"b30 100")
        send(ws, "resize", cols=50, rows=20)
        send(ws, "input", seq=2, data_base64=b64("stty size; sh -c 'echo n$A; exec sleep 600'\n"))
        assert b"20 50" in output(until(events, b"nb"))
        ws.send(b"\x03")
        send(ws, "heartbeat", seq=3)
        assert until(events, "control_accepted")[-1]["seq"] == 3
        assert ws.ping().wait(PATIENCE)
        send(ws, "close")
        assert list(events)[-1] == {"type": "closed", "reason": "client_closed"}

    (process,) = box.get("processes")["data"]
    assert process["command"] == ["/bin/sh"]
    with box.attach(terminal) as ws:
        send(ws, "input", seq=1, data_base64=b64("exit 7\n"))
        events = list(messages(ws))
    assert b"b30 100" in output(events)
    assert (events[-2]["process_id"], events[-2]["exit_code"]) == (process["process_id"], 7)


def test_input_and_signals(box):
    data = os.urandom(MIB)
    with box.attach(box.session("process-sessions", command=["cat"], stdin=True)) as ws:
        send_input(ws, data[:-9])
        text = json.dumps({"type": "input", "seq": 1, "data_base64": b64(data[-9:])})
        ws.send([text[:5], text[5:]])
        send(ws, "close_stdin", seq=2)
        events = list(messages(ws))
    assert output(events) == data
    assert {"type": "control_accepted", "seq": 2} in events

    with box.attach(box.command("cat", stdin=False)) as ws:
        assert list(messages(ws))[-2]["exit_code"] == 0
    for name in (15, "SIGTERM"):
        with box.attach(box.command("echo up; exec sleep 600")) as ws:
            until(messages(ws), b"up")
            send(ws, "signal", seq=1, signal=name)
            assert list(messages(ws))[-2]["exit_code"] == 143


def test_input_that_was_acknowledged_outlives_the_server(box):
    command = box.command("until [ -e go ]; do sleep 0.02; done; wc -c")
    with box.attach(command) as ws:
        send_input(ws, bytes(6 * PIECE))
        acknowledged = until(messages(ws), "input_accepted")
        box.sh("sleep 0.2")
        box.server.kill()
        with pytest.raises(ConnectionClosedError):
            acknowledged.extend(messages(ws))
    box.server.start()
    box.sh("touch go")
    with box.attach(command) as ws:
        send(ws, "close_stdin", seq=1)
        assert int(output(messages(ws))) >= types(acknowledged).count("input_accepted") * PIECE


def test_input_is_acknowledged_only_once_the_keeper_has_it(box, airlock):
    (keeper,) = airlock.pids("airlock-keeper")
    with box.attach(box.command("cat")) as ws:
        events = messages(ws)
        until(events, "process_started")
        os.kill(keeper, signal.SIGSTOP)
        send(ws, "input", seq=1, data_base64=b64("x"))
        send(ws, "close_stdin", seq=2)
        send(ws, "heartbeat", seq=3)
        first = next(events)
        os.kill(keeper, signal.SIGCONT)
        assert [e["seq"] for e in (first, *events) if "accepted" in e["type"]] == [3, 1, 2]

    with box.attach(box.command("wc -c")) as ws:
        for seq in range(3000):
            send(ws, "input", seq=seq, data_base64=b64("x"))
        send(ws, "close_stdin", seq=3000)
        events = list(messages(ws))
    assert [e["seq"] for e in events if "accepted" in e["type"]] == list(range(3001))
    assert output(events) == b"3000\n"


def test_input_after_its_end(box):
    terminal = box.session("terminal-sessions", command=["sh", "-c", "cat; tr a-z A-Z"])
    with box.attach(terminal) as ws:
        send(ws, "close_stdin", seq=1)
        send(ws, "input", seq=2, data_base64=b64("more\n"))
        until(messages(ws), b"MORE")

    command = box.command("sleep 600")
    for first in ("close_stdin", "heartbeat"):
        with box.attach(command) as ws:
            send(ws, first, seq=1)
            until(messages(ws), "control_accepted")
            send(ws, "input", seq=2, data_base64=b64("late"))
            assert until(messages(ws), "error")[-1]["code"] == "conflict"


def test_the_three_ways_to_give_a_token(box):
    def fresh():
        attach = box.command("cat")["attach"]
        return attach["url"], attach["token"]

    def check(ws):
        send(ws, "input", seq=1, data_base64=b64("hi"))
        send(ws, "close_stdin", seq=2)
        assert output(messages(ws)) == b"hi"

    url, token = fresh()
    with box.websocket(url, subprotocols=[token]) as ws:
        assert ws.subprotocol == token
        check(ws)
    url, token = fresh()
    with box.websocket(url, subprotocols=["v1", f"bearer.{token}"]) as ws:
        assert ws.subprotocol == "v1"
        check(ws)
    url, other_token = fresh()
    with box.websocket(url, origin="https://app.example.com") as ws:
        send(ws, "attach", token=other_token)
        check(ws)

    url, _ = fresh()
    for first, code in [
        ({"type": "attach", "token": token}, "forbidden"),
        ({"type": "attach", "token": "x"}, "invalid_request"),
        ({"type": "input", "data_base64": ""}, "unauthorized"),
    ]:
        with box.websocket(url) as ws:
            ws.send(json.dumps(first))
            error, closed = messages(ws)
            assert (error["code"], closed["reason"]) == (code, "error")
    for path, keywords, status in [
        (url, {"subprotocols": [token]}, 403),
        (f"{url}?token={token}", {}, 400),
    ]:
        with pytest.raises(InvalidStatus) as refused:
            box.websocket(path, **keywords).close()
        assert refused.value.response.status_code == status
    assert box.plane.get(url).status_code == 401
    assert box.get("sessions", limit=1)["data"][0]["state"] == "pending"


def test_bad_messages(box):
    command = box.command("cat")
    assert box.plane.get(command["attach"]["url"], headers=bearer(command)).status_code == 400
    with box.attach(command) as ws:
        events = messages(ws)
        for message, field in [
            ("{", "type"),
            ('{"type": "dance"}', "type"),
            (json.dumps({"type": "heartbeat", "unknown": [{}] * 100}), "type"),
            ('{"type": "input", "data_base64": "abc"}', "data_base64"),
            ('{"type": "resize", "cols": 0, "rows": 1}', "cols"),
            ('{"type": "signal", "signal": 65}', "signal"),
        ]:
            ws.send(message)
            assert until(events, "error")[-1]["details"] == [{"key": "field", "value": field}]
        ws.send(b"still here")
        until(events, b"still here")
        ws.socket.sendall(b"\x81\xff" + (2 * PIECE + 1).to_bytes(8, "big") + b"mask")
        assert types(events) == ["error", "closed"]
        with pytest.raises(ConnectionClosedError, match="1009"):
            ws.recv(PATIENCE)


def test_a_tcp_port(box):
    box.background(SHOUTER)
    with box.attach(box.session("port-sessions", port=7000, protocol="tcp")) as ws:
        send_input(ws, "a" * MIB)
        ws.send(b"b")
        send(ws, "close_stdin", seq=2)
        events = list(messages(ws))
    assert output(events) == b"A" * MIB + b"B"
    assert events[-1]["reason"] == "backend_closed"
    with pytest.raises(InvalidStatus, match="502"):
        box.attach(box.session("port-sessions", port=7001, protocol="tcp")).close()


def changes(events, last):
    seen = []
    while last not in seen:
        event = until(events, "file_event")[-1]
        seen.append((event["kind"], event["path"].removeprefix("/tmp/w/")))
    return seen


def test_a_watch(box):
    box.sh("mkdir -p /tmp/w/old")
    watch = box.session("file-watch-sessions", path="/tmp/w", recursive=True)
    with box.follow(watch) as events:
        assert next(events)["type"] == "attached"
        box.sh("cd /tmp/w; echo > old/a; chmod 600 old/a; mv old/a b; rm b")
        assert changes(events, ("removed", "b")) == [
            ("created", "old/a"),
            ("modified", "old/a"),
            ("chmod", "old/a"),
            ("renamed", "old/a"),
            ("renamed", "b"),
            ("removed", "b"),
        ]
        box.sh("cd /tmp/w; mkdir -p x/y; : > x/y/z")
        changes(events, ("created", "x/y/z"))
        box.sh("cd /tmp/w; mv x moved")
        changes(events, ("renamed", "moved"))
        box.files("write", path="/tmp/w/moved/y/z", data_base64=b64("new"))
        assert not any("airlock" in p for _, p in changes(events, ("modified", "moved/y/z")))
        assert box.try_events(watch).status_code == 409

    with box.attach(watch) as ws:
        events = messages(ws)
        assert until(events, "resync_required")[-1]["reason"] == "file_watch_restarted"
        box.api.delete(f"{box.path}/sessions/{watch['id']}")
        assert list(events) == [{"type": "closed", "reason": "revoked"}]

    with box.follow(box.session("file-watch-sessions", path="/tmp/w")) as events:
        next(events)
        box.sh("cd /tmp/w; : > old/deep; : > top")
        assert changes(events, ("created", "top")) == [("created", "top")]
    with box.follow(box.session("file-watch-sessions", path="/tmp/w/top")) as events:
        next(events)
        box.sh("cd /tmp/w; : > other; echo >> top")
        assert changes(events, ("modified", "top")) == [("modified", "top")]
    missing = box.session("file-watch-sessions", path="/tmp/none")
    assert refusal(box.try_events(missing)) == (404, "not_found", {"resource": "path"})
