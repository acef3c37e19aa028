"""POST /api/tasks: its fields, its bounds, its stream, and the end of its sandbox."""

import base64
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from support import tasks, wait_until
from support.policies import credentialed

MIB = 1 << 20
FOR_EVER = "print('up'); import time; time.sleep(600)"


def is_clean(airlock, server):
    return not tasks.sandboxes(server.api) and not airlock.pids("airlock-keeper")


@pytest.mark.each_user
def test_a_bare_request_runs_in_a_fresh_sandbox_that_is_gone_by_the_answer(server):
    code = "import os; output = [args, os.path.exists('mark')]; open('mark', 'w'); exit(3)"
    for _ in range(2):
        result = tasks.run(server.api, code)
        assert not tasks.sandboxes(server.api)
        assert result.pop("sandbox_id").startswith("sbx_")
        assert result == {
            "output": [{}, False],
            "stdout": "",
            "stderr": "",
            "exit_code": 3,
            "timed_out": False,
            "truncated": False,
        }


def test_tasks_at_once_keep_to_themselves(server):
    def double(n):
        return tasks.output(server.api, "output=$((args * 2))", language="shell", args=n)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(double, range(16))) == [str(2 * n) for n in range(16)]


def test_bad_input_names_its_field_and_makes_nothing(server):
    for field, value, status in [
        ("code", None, 422),
        ("code", 1, 422),
        ("language", "cobol", 400),
        ("entrypoint", "f(); g", 400),
        ("entrypoint", "1f", 400),
        ("timeout", 0, 400),
        ("timeout", 3601, 400),
        ("timeout", "2h", 400),
        ("timeout", "soon", 400),
        ("timeout", [], 422),
        ("actions", "a", 422),
        ("actions", ["a b"], 400),
        ("webhook_url", "ftp://example.com", 400),
        ("webhook_url", "https://example.com/\r\nX: y", 400),
        ("network_policy", {"egress": {"default_action": "maybe"}}, 422),
    ]:
        response = server.api.post("/api/tasks", json={"code": "1", field: value})
        assert response.status_code == status, (field, value, response.text)
        assert {"key": "field", "value": field} in response.json()["details"]
    assert not tasks.sandboxes(server.api)
    assert tasks.post(server.client("none"), "1").status_code == 401


@pytest.mark.parametrize("timeout", [2.5, "2s"])
def test_a_timeout_keeps_what_was_printed(server, timeout):
    result = tasks.run(server.api, "echo up; sleep 600", language="shell", timeout=timeout)
    assert (result["exit_code"], result["timed_out"], result["stdout"]) == (124, True, "up\n")
    assert not tasks.sandboxes(server.api)


def test_a_child_that_lingers_does_not_hold_up_the_answer(server):
    result = tasks.run(server.api, "sleep 600 & echo done; kill -9 $$", language="shell")
    assert (result["exit_code"], result["output"]) == (137, "done\n")


def test_a_flood_is_cut_and_costs_no_result(server):
    code = "import os; os.write(2, b'\\xff\\0'); print('x' * (8 << 20)); output = len(args)"
    result = tasks.run(server.api, code, args="a" * MIB)
    assert (result["output"], result["truncated"]) == (MIB, True)
    assert (result["stdout"], result["stderr"]) == ("x" * MIB, "\ufffd\0")


def test_an_output_that_cannot_be_given_fails_the_task(server):
    for code, words in [
        ("output = 'x' * (4 << 20)", "over 4194304 bytes"),
        ("open('/tmp/.task-output', 'w').write('1, \"exit_code\": 7')", "malformed JSON"),
    ]:
        result = tasks.run(server.api, code)
        assert (result["output"], result["exit_code"]) == (None, 1)
        assert words in result["error"]


def test_a_policy_gives_the_task_a_credential(airlock, origins, serve):
    api = origins.https("api.example.com")
    token = airlock.secret("token")
    server = serve()
    fields = {"language": "shell", "network_policy": credentialed("api.example.com")}
    assert tasks.output(server.api, "curl -s https://api.example.com", **fields) == "ok"
    assert api.last.headers.get("authorization") == f"Bearer {token}"
    assert "denied" in tasks.output(server.api, "curl -s https://api.example.com", language="shell")


def test_a_stream_has_everything_in_order(server):
    code = "import sys; print('x' * (3 << 20)); print('e', file=sys.stderr); output = [1]"
    with tasks.stream(server.api, code) as events:
        first, *printed, last = events

    def joined(name):
        return b"".join(base64.b64decode(e["data_base64"]) for e in printed if e["type"] == name)

    assert (first["type"], last["type"]) == ("started", "result")
    assert [event["seq"] for event in printed] == list(range(1, len(printed) + 1))
    assert (joined("stdout"), joined("stderr")) == (b"x" * 3 * MIB + b"\n", b"e\n")
    assert (last["output"], last["exit_code"], last["stderr"]) == ([1], 0, "e\n")


def test_a_stream_that_is_abandoned_ends_its_sandbox(airlock, server):
    with tasks.stream(server.api, FOR_EVER) as events:
        assert [next(events)["type"], next(events)["type"]] == ["started", "stdout"]
        assert len(tasks.sandboxes(server.api)) == 1
    wait_until(lambda: is_clean(airlock, server), "the sandbox to end")


def send_task(server, accept="*/*", **fields):
    url, body = urlsplit(server.url), json.dumps(fields)
    sock = socket.create_connection((url.hostname, url.port))
    sock.sendall(
        f"POST /api/tasks HTTP/1.1\r\nHost: {url.netloc}\r\nAuthorization: Bearer {server.key}\r\n"
        f"Accept: {accept}\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
    )
    return sock


def test_a_request_that_is_abandoned_ends_its_sandbox(airlock, server):
    for _ in range(5):
        send_task(server, code=FOR_EVER, timeout=600).close()
    with send_task(server, code=FOR_EVER, timeout=600):
        wait_until(lambda: airlock.pids("python3"), "the code to run")
    wait_until(lambda: is_clean(airlock, server), "the sandboxes to end")


def test_a_reader_that_stalls_holds_up_nobody_and_keeps_no_sandbox(airlock, server):
    with send_task(server, "text/event-stream", code="yes", language="shell", timeout=2):
        wait_until(lambda: airlock.pids("yes"), "the code to run")
        assert tasks.output(server.api, "output = 1") == 1
        wait_until(lambda: is_clean(airlock, server), "the sandbox to end")


def test_deleting_its_sandbox_ends_a_task_with_an_error(server):
    with tasks.stream(server.api, FOR_EVER) as events:
        sandbox = next(events)["sandbox_id"]
        assert next(events)["type"] == "stdout"
        server.api.delete(f"/v1/sandboxes/{sandbox}").raise_for_status()
        *_, last = events
    assert (last["type"], last["code"]) == ("error", "operation_failed")


def test_the_next_server_destroys_the_task_of_one_that_was_killed(airlock, server):
    with send_task(server, code=FOR_EVER, timeout=600):
        wait_until(lambda: airlock.pids("python3"), "the code to run")
        server.kill()
    server.start()
    wait_until(lambda: is_clean(airlock, server), "the sandbox to end")


def test_a_quota_of_one_serves_one_task_after_another(airlock, server):
    airlock.cli("tenant", "set", "default", "--sandboxes", "1", check=True)
    for _ in range(3):
        assert tasks.output(server.api, "echo", language="shell") == "\n"
    with tasks.stream(server.api, FOR_EVER):
        assert tasks.post(server.api, "1").json()["code"] == "quota_exceeded"
