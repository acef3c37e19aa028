"""Commands, their event streams and attach tokens, and the processes that they become."""

import contextlib
import json
import os
import re
import signal
import sqlite3

import httpx
import pytest

from support import canary, wait_until
from support.sessions import (
    Box,
    bearer,
    invalid,
    messages,
    output,
    parse_events,
    refusal,
    types,
    until,
)

UUID7 = r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"
NO_SUCH_PROCESS = "proc_00000000-0000-7000-8000-000000000000"
AWAIT_GO = "until [ -e go ]; do sleep 0.02; done"


def test_the_first_sandbox_of_a_space_client(serve):
    server = serve("--template-alias", "seed:latest=host", "--runtime-alias", "fc=namespace")

    def call(method, path, **keywords):
        response = server.api.request(method, path, **keywords)
        assert response.status_code in (200, 201, 202), response.text
        assert isinstance(response.json(), dict)
        return response.json()

    def poll(path, wanted):
        def has_arrived():
            state = call("GET", path)["state"]
            assert state not in ("failed", "canceled", "expired", "deleted", "deleting", "stopped")
            return state == wanted

        wait_until(has_arrived, wanted)

    accepted = call("POST", "/v1/sandboxes", json={"template": "seed:latest", "runtime": "fc"})
    assert re.fullmatch(f"sbx_{UUID7}", accepted["sandbox_id"])
    assert re.fullmatch(f"op_{UUID7}", accepted["operation_id"])
    sandbox = f"/v1/sandboxes/{accepted['sandbox_id']}"
    operation = f"/v1/operations/{accepted['operation_id']}"
    poll(operation, "succeeded")
    poll(sandbox, "running")
    assert call("GET", f"{sandbox}/processes?limit=1")["data"] == []

    body = {"command": ["sh", "-c", "echo hello"], "timeout": "30s"}
    command = call("POST", f"{sandbox}/commands", json=body)
    assert re.fullmatch(f"proc_{UUID7}", command["session_id"])
    assert command["process_id"] == command["session_id"]
    assert command["attach"]["events_url"] == f"/v1/sessions/{command['session_id']}/events"
    text = server.client(None).get(command["attach"]["events_url"], headers=bearer(command)).text
    events = [json.loads(line[5:]) for line in text.split("\n") if line.startswith("data:")]
    assert text.endswith("\n\n")
    assert types(events) == ["attached", "process_started", "stdout", "process_exited", "closed"]
    assert output(events) == b"hello\n"
    assert events[3]["exit_code"] == 0

    assert [s["id"] for s in call("GET", "/v1/sandboxes?limit=10")["data"]] == [
        accepted["sandbox_id"]
    ]
    assert call("GET", operation)["state"] == "succeeded"
    assert call("GET", sandbox)["state"] == "running"
    assert call("GET", f"{sandbox}/processes?limit=10")["data"] == []
    poll(f"/v1/operations/{call('DELETE', sandbox)['operation_id']}", "succeeded")


def test_a_command_starts_once_on_attach_and_replays(box):
    command = box.command(
        'echo x >> /tmp/runs; cat; echo "$A $PWD"; sleep 0.1; echo no >&2; exit 3',
        env={"A": "é"},
        cwd="/tmp",
    )
    process = f"{box.path}/processes/{command['process_id']}"
    assert command["state"] == "pending"
    assert re.fullmatch("dpt_[0-9a-f]{64}", command["attach"]["token"])
    assert box.api.get(process).status_code == 404

    attached, started, out, err, exited, closed = events = box.events(command)
    assert attached["session_id"] == started["process_id"] == command["session_id"]
    assert (output(events), output(events, "stderr")) == ("é /tmp\n".encode(), b"no\n")
    assert (out["seq"], err["seq"]) == (1, 2)
    assert out["id"] < err["id"] < 2**53
    assert [e for e in events if "id" in e] == [out, err]
    assert (exited["exit_code"], exited["status"]) == (3, "exited")
    assert closed["reason"] == "backend_closed"

    assert box.events(command) == events
    assert box.events(command, after=out["id"])[2:] == [err, exited, closed]
    foreign = box.events(box.command("echo other"))[2]["id"]
    for cursor in (foreign, 1, 10**30):
        resync, *rest = box.events(command, after=cursor)[2:]
        assert (resync["reason"], rest) == ("cursor_replay_unavailable", events[2:])
    assert box.events(command, after=resync["id"]) == events
    bad_cursor = bearer(command) | {"last-event-id": "x"}
    assert refusal(box.try_events(command, bad_cursor)) == invalid("Last-Event-ID")
    assert box.sh("cat /tmp/runs") == "x\n"

    record = box.api.get(process).json()
    assert (record["state"], record["exit_code"], record["signal"]) == ("exited", 3, None)
    assert (record["pid"], record["cwd"]) == (started["pid"], "/tmp")


def test_the_post_can_be_the_stream(box):
    stream = {"accept": "text/event-stream"}
    body = {"command": ["cat"], "stdin": "given"}
    response = box.api.post(f"{box.path}/commands", json=body, headers=stream)
    events = list(parse_events(response.iter_lines()))
    assert response.status_code == 201
    assert types(events)[:3] == ["command", "attached", "process_started"]
    assert output(events) == output(box.events(events[0]["command"])) == b"given"

    body = {"command": ["sh"], "pty": {"cols": 80, "rows": 24}}
    response = box.api.post(f"{box.path}/commands", json=body, headers=stream)
    assert refusal(response) == invalid("pty")
    assert box.try_events(box.session("commands", **body)).status_code == 400


def test_how_commands_end(box):
    def end(**body):
        exited = box.events(box.session("commands", **body))[-2]
        return exited["exit_code"], exited["status"]

    assert end(command=["sleep", "600"], timeout="0.1s") == (137, "timed_out")
    assert end(command=["sh", "-c", "kill $$"]) == (143, "signaled")
    assert end(command=["no-such-program"]) == (127, "exited")

    with box.follow(box.command("echo up; sleep 600")) as events:
        until(events, b"up")
        box.server.wait(box.api.post(f"{box.path}:kill"))
        *_, error, closed = events
    assert closed["type"] == "closed"
    assert error["type"] != "error" or {"key": "state", "value": "stopped"} in error["details"]
    status, _, details = refusal(box.post("commands", command=["true"]))
    assert (status, details["reason"]) == (409, "sandbox_not_running")


def test_bad_commands_are_refused_by_field(box):
    for body, expected in [
        ({"command": None}, invalid("command", 422)),
        ({"command": "ls"}, invalid("command", 422)),
        ({"command": []}, invalid("command")),
        ({"command": [""]}, invalid("command")),
        ({"command": ["a\0"]}, invalid("command")),
        ({"command": ["a"] * 4097}, invalid("command")),
        ({"command": ["a" * 100_000] * 3}, invalid("command")),
        ({"env": {"1A": "x"}}, invalid("env")),
        ({"env": {"A-B": "x"}}, invalid("env")),
        ({"timeout": "30"}, invalid("timeout")),
        ({"stdin": 1}, invalid("stdin", 422)),
        ({"pty": {"cols": 0, "rows": 1}}, invalid("pty.cols")),
    ]:
        assert refusal(box.post("commands", **{"command": ["true"]} | body)) == expected
    assert box.get("sessions")["data"] == []


def test_a_token_opens_one_session_for_a_while(box, airlock):
    secret = canary()
    first = box.command("true", key="k", env={"SECRET": secret})
    other = box.command("true")
    token = first["attach"]["token"]

    assert refusal(box.try_events(first, {}))[:2] == (401, "unauthorized")
    assert box.try_events(first, {"authorization": f"Bearer {box.server.key}"}).status_code == 400
    assert box.try_events(first, {"authorization": "Bearer dpt_" + "0" * 64}).status_code == 401
    assert refusal(box.try_events(first, bearer(other)))[:2] == (403, "forbidden")
    for name in ("token", "access_token", "data_plane_token"):
        assert refusal(box.try_events(first, **{name: token})) == invalid(name)
    assert box.plane.get("/v1/sessions/x/events", headers=bearer(first)).status_code == 400
    assert box.plane.get(box.path, headers=bearer(first)).status_code == 401

    again = box.command("true", key="k", env={"SECRET": secret})
    assert again["session_id"] == first["session_id"]
    assert box.try_events(first).status_code == 401
    assert box.try_events(again).status_code == 200
    assert refusal(box.post("commands", key="k", command=["false"]))[1] == "idempotency_conflict"

    kept = b"".join(p.read_bytes() for p in airlock.home.glob("server.db*"))
    kept += box.server.process.log.read_bytes()
    assert first["session_id"].encode() in kept
    assert not any(text.encode() in kept for text in (token, again["attach"]["token"], secret))

    with contextlib.closing(sqlite3.connect(airlock.home / "server.db")) as db, db:
        db.execute("UPDATE sessions SET token_expires_at = token_expires_at - 300000")
    assert box.try_events(again).status_code == 401
    renewed = box.post(f"sessions/{first['session_id']}:token").json()
    assert (renewed["state"], box.try_events(renewed).status_code) == ("closed", 200)


def test_one_attachment_at_a_time_until_revoked(box):
    command = box.command("echo up; sleep 600", key="k")
    path = f"sessions/{command['session_id']}"
    assert box.get(path)["state"] == "pending"
    with box.follow(command) as events:
        until(events, b"up")
        second = box.try_events(command)
        assert (second.status_code, second.json()["error"]["retryable"]) == (409, True)
        assert box.get(path)["state"] == "open"
    wait_until(lambda: box.get(path)["state"] == "reconnecting")

    with box.follow(command) as old, box.follow(box.command("echo up; sleep 600", key="k")) as new:
        assert list(old)[-1] == {"type": "closed", "reason": "token_expired"}
        assert box.get(path)["reconnect_count"] == 2
        assert box.api.delete(f"{box.path}/{path}").json()["state"] == "revoked"
        assert list(new)[-1] == {"type": "closed", "reason": "revoked"}
    assert box.get(path)["state"] == "revoked"
    assert box.get("processes")["data"] == []
    replay = box.post("commands", key="k", command=["sh", "-c", "echo up; sleep 600"])
    assert refusal(replay) == (409, "conflict", {"reason": "session_ended"})


def test_a_replay_tells_the_state_even_of_a_sandbox_that_has_stopped(box):
    def made():
        command = box.command("echo up; sleep 600", key="c")
        return command, box.session("port-sessions", port=80, key="p")

    command, port = made()
    with box.follow(command) as events:
        until(events, b"up")
        assert [s["state"] for s in made()] == ["open", "pending"]
    box.server.wait(box.api.post(f"{box.path}:kill"))
    same_command, same_port = made()
    assert (same_command["process_id"], same_port["id"]) == (command["process_id"], port["id"])
    assert (same_command["state"], same_port["state"]) == ("closed", "closed")


def test_a_revocation_is_recorded_only_once_the_command_is_dead(box, airlock):
    command = box.command("echo up; sleep 600")
    path = f"{box.path}/sessions/{command['session_id']}"
    (keeper,) = airlock.pids("airlock-keeper")
    with box.follow(command) as events:
        until(events, b"up")
        os.kill(keeper, signal.SIGSTOP)
        with box.raw(f"DELETE {path}", {"authorization": f"Bearer {box.server.key}"}):
            until(events, "closed")
            box.server.kill()
    os.kill(keeper, signal.SIGCONT)
    box.server.start()
    assert box.api.get(path).json()["state"] != "revoked"
    assert box.api.delete(path).json()["state"] == "revoked"
    assert box.get("processes")["data"] == []


def test_old_sessions_that_have_ended_make_way(box, airlock):
    def sql(statement, *values):
        with contextlib.closing(sqlite3.connect(airlock.home / "server.db")) as db, db:
            return db.execute(statement, values).fetchall()

    def copy(session_id, times):
        sql(
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < ?)"
            " INSERT INTO sessions (id, sandbox_id, kind, revoked, token_hash, token_expires_at)"
            " SELECT id || i, sandbox_id, kind, 0, token_hash || i, token_expires_at"
            " FROM sessions, n WHERE id = ?",
            times,
            session_id,
        )

    terminal, port = box.session("terminal-sessions"), box.session("port-sessions", port=80)
    watch, expired = (box.session("file-watch-sessions", path="/tmp") for _ in range(2))
    with box.follow(watch) as events:
        next(events)
        sql("UPDATE sessions SET token_expires_at = token_expires_at - 300000 WHERE kind != 3")
        copy(box.command("true")["session_id"], 4000)
        assert box.sh("echo room") == "room\n"
    assert sql("SELECT COUNT(*) FROM sessions") == [(1004,)]
    for session, status in [(terminal, 200), (port, 200), (watch, 200), (expired, 404)]:
        assert box.api.get(f"{box.path}/sessions/{session['id']}").status_code == status

    copy(port["id"], 999)
    assert refusal(box.post("port-sessions", port=80))[:2] == (429, "rate_limited")
    box.api.delete(f"{box.path}/sessions/{port['id']}")
    box.session("port-sessions", port=80)


def test_sessions_are_listed_by_page_and_kind(box):
    made = [
        box.session("process-sessions", command=["true"]),
        box.session("terminal-sessions"),
        box.session("file-watch-sessions", path="/tmp"),
        box.session("port-sessions", port=80, protocol="http"),
        box.session("protocol-sessions", port=9222, protocol="cdp"),
    ]
    kinds = ["process", "terminal", "file_watch", "port", "protocol"]
    assert [s["id"].partition("_")[0] for s in made] == ["proc", "term", "watch", "port", "proto"]
    assert [s["scopes"] for s in made] == [[f"{kind}:connect"] for kind in kinds]
    first = box.get("sessions", limit=3)
    last = box.get("sessions", limit=3, cursor=first["next_cursor"])
    assert first["data"] + last["data"] == [s | {"attach": None} for s in reversed(made)]
    assert last["next_cursor"] is None
    assert [s["target_port"] for s in box.get("sessions", kind="port")["data"]] == [80]
    assert refusal(box.api.get(f"{box.path}/sessions?kind=x")) == invalid("kind")

    box.events(made[0])
    assert box.get(f"sessions/{made[0]['id']}")["state"] == "closed"
    neighbour = Box(box.server)
    for method in ("GET", "DELETE"):
        response = box.api.request(method, f"{neighbour.path}/sessions/{made[1]['id']}")
        assert response.status_code == 404
    box.api.delete(f"{box.path}/sessions/{made[2]['id']}")
    assert refusal(box.try_events(made[2])) == (401, "unauthorized", {"reason": "session_ended"})


def test_processes_are_listed_and_signalled(box):
    commands = [box.command("echo up; exec sleep 600", tag=f"t{n}") for n in range(3)]
    for command in commands:
        with box.follow(command) as events:
            until(events, b"up")
    box.command("never attached")
    ids = sorted(c["process_id"] for c in commands)
    first = box.get("processes", limit=2)
    listed = first["data"] + box.get("processes", cursor=first["next_cursor"])["data"]
    assert [p["process_id"] for p in listed] == ids
    assert sorted(p["tag"] for p in listed) == ["t0", "t1", "t2"]
    assert listed[0]["command"] == ["sh", "-c", "echo up; exec sleep 600"]

    assert box.post(f"processes/{ids[0]}:kill").json() == {"ok": True}
    assert box.post(f"processes/{ids[1]}:signal", signal=15).json() == {"ok": True}
    wait_until(lambda: len(box.get("processes")["data"]) == 1)
    assert [box.get(f"processes/{id}")["signal"] for id in ids[:2]] == [9, 15]
    assert refusal(box.post(f"processes/{ids[2]}:signal", signal=65)) == invalid("signal")
    assert refusal(box.post("processes/x:kill")) == invalid("process_id")
    assert box.post(f"processes/{NO_SUCH_PROCESS}:kill").status_code == 404


def test_stats(server):
    box = Box(server, resources={"vcpu": 1, "memory_mib": 512})
    stats = box.get("stats")
    assert (stats["sandbox_id"], stats["cpu_max"]) == (box.id, "100000 100000")
    assert stats["memory_max"] == 512 << 20
    assert stats["pids_current"] >= 1
    with box.api.stream("GET", f"{box.path}/metrics-stream") as response:
        events = parse_events(response.iter_lines())
        assert next(events).keys() == stats.keys() | {"type"}
        assert next(events)["type"] == "metrics"
        server.wait(box.api.delete(box.path))
        assert set(types(events)) <= {"metrics"}


def test_a_stream_resumes_without_loss_after_the_server_is_killed(box):
    command = box.command(f"seq 1 20000; {AWAIT_GO}; seq 20001 100000")
    unstarted = box.command("echo late")
    with box.follow(command) as events:
        seen = until(events, "stdout")
        box.server.kill()
        with pytest.raises(httpx.TransportError):
            seen.extend(events)
    box.server.start()
    box.sh("touch go")
    rest = box.events(command, after=seen[-1]["id"])
    assert "resync_required" not in types(rest)
    assert output(seen + rest).split() == [b"%d" % n for n in range(1, 100001)]
    assert output(box.events(unstarted)) == b"late\n"


def test_a_flood_waits_for_the_server_s_return(box):
    command = box.command("seq 2000000")
    with box.follow(command) as events:
        seen = until(events, "stdout")
        box.server.kill()
        with pytest.raises(httpx.TransportError):
            seen.extend(events)
    box.server.start()
    rest = box.events(command, after=seen[-1]["id"])
    assert "resync_required" not in types(rest)
    assert output(seen + rest) == b"".join(b"%d\n" % n for n in range(1, 2000001))


def test_a_flood_waits_for_a_reader_that_was_cut_off(box):
    command = box.command(f"echo up; {AWAIT_GO}; head -c 9000000 /dev/zero")
    with box.follow(command) as events:
        cursor = until(events, b"up")[-1]["id"]
        box.sh("touch go; sleep 1")
    wait_until(lambda: box.get("sessions")["data"][1]["state"] == "reconnecting")
    box.sh("sleep 0.5")
    assert output(box.events(command, after=cursor)) == bytes(9000000)


def test_output_that_nobody_reads_is_bounded(box):
    command = box.command(f"echo up; {AWAIT_GO}; head -c 6000000 /dev/zero; echo end")
    with box.follow(command) as events:
        cursor = until(events, b"up")[-1]["id"]
    wait_until(lambda: box.get("sessions")["data"][0]["state"] == "reconnecting")
    with box.attach(command) as ws:
        until(messages(ws), b"up")
    box.sh("touch go")
    wait_until(lambda: not box.get("processes")["data"])
    events = box.events(command, after=cursor)
    assert events[2]["reason"] == "cursor_out_of_window"
    assert cursor < events[2]["id"] < events[3]["id"]
    assert output(events).endswith(b"\0end\n")


def test_a_quiet_stream_is_kept_alive(box):
    command = box.command("sleep 600")
    with box.plane.stream("GET", command["attach"]["events_url"], headers=bearer(command)) as r:
        assert any(line.startswith(":") for line in r.iter_lines())
