"""Sandboxes and their operations, through the API."""

import contextlib
import json
import os
import re
import signal
import sqlite3
import uuid

import pytest

from support import wait_until

SANDBOXES = "/v1/sandboxes"
EVENTS = {"accept": "text/event-stream"}
UUID7 = r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"


def events(text):
    frames = [dict(line.split(": ", 1) for line in f.split("\n")) for f in text.split("\n\n") if f]
    return [(int(f["id"]), f["event"], json.loads(f["data"])) for f in frames]


def details(response):
    return {item["key"]: item["value"] for item in response.json()["details"]}


@pytest.mark.each_user
def test_a_sandbox_is_created_read_and_deleted(server, airlock):
    body = {"name": "é", "metadata": {"a": "b", "n": 1, "yes": True}, "unknown": 1}
    accepted = server.api.post(SANDBOXES, json=body)
    assert re.fullmatch(f"op_{UUID7}", accepted.json()["operation_id"])
    sandbox = accepted.json()["sandbox_id"]
    assert re.fullmatch(f"sbx_{UUID7}", sandbox)
    created = server.wait(accepted)
    assert (created["kind"], created["state"]) == ("create_sandbox", "succeeded")
    assert created["result"] == {"type": "sandbox", "sandbox_id": sandbox, "state": "running"}

    found = server.api.get(f"/api/v1/sandboxes/{sandbox}").json()
    assert (found["state"], found["template"], found["runtime"]) == ("running", "host", "namespace")
    assert (found["name"], found["metadata"]) == (body["name"], body["metadata"])
    assert [c["status"] for c in found["conditions"]] == ["true", "true"]
    assert len(airlock.pids("airlock-guest")) == 1

    assert server.wait(server.api.delete(f"{SANDBOXES}/{sandbox}"))["state"] == "succeeded"
    assert server.api.get(f"{SANDBOXES}/{sandbox}").status_code == 404
    assert airlock.pids("airlock-guest") == airlock.pids("airlock-keeper") == []
    assert os.listdir(airlock.home / "live") == []


@pytest.mark.as_user
def test_a_limit_that_is_not_enforced_is_a_condition(server):
    sandbox = server.create(resources={"memory_mib": 512})
    condition = server.api.get(f"{SANDBOXES}/{sandbox}").json()["conditions"][-1]
    assert (condition["condition_type"], condition["status"]) == ("limits_enforced", "false")
    assert "memory limit is not enforced" in condition["message"]


def test_a_delete_overtakes_a_create(server, airlock):
    for _ in range(5):
        accepted = server.api.post(SANDBOXES, json={})
        deleted = server.wait(server.api.delete(f"{SANDBOXES}/{accepted.json()['sandbox_id']}"))
        assert deleted["result"]["state"] == "deleted"
        assert server.wait(accepted)["state"] in ("succeeded", "canceled")
    assert airlock.pids("airlock-keeper") == []


def test_pages_run_from_the_newest(server):
    made = [server.create() for _ in range(5)]
    seen, query = [], {"limit": 2}
    while True:
        page = server.api.get(SANDBOXES, params=query).json()
        seen.append([sandbox["id"] for sandbox in page["data"]])
        if page["next_cursor"] is None:
            break
        query["cursor"] = page["next_cursor"]
    assert seen == [made[:2:-1], made[2:0:-1], made[:1]]
    assert len(server.api.get(SANDBOXES, params={"limit": 0}).json()["data"]) == 5
    for field, value in ("cursor", "pc1_zz"), ("cursor", "pc1_61"), ("limit", "-1"):
        refused = server.api.get(SANDBOXES, params={field: value})
        assert (refused.status_code, details(refused)) == (400, {"field": field})


def test_a_repeated_request_is_done_once(server):
    key = {"idempotency-key": "once"}
    first, again = (server.api.post(SANDBOXES, json={"name": "a"}, headers=key) for _ in range(2))
    assert (again.status_code, again.json()) == (202, first.json())
    for name, fields in ("b", key), ("a", key | {"x-space-egress-profiles": "-usual"}):
        other = server.api.post(SANDBOXES, json={"name": name}, headers=fields)
        assert (other.status_code, other.json()["code"]) == (409, "idempotency_conflict")
    assert len(server.api.get(SANDBOXES).json()["data"]) == 1

    stranger = server.client(server.new_key("other", "--tenant", "other"))
    theirs = stranger.post(SANDBOXES, json={"name": "a"}, headers=key)
    assert theirs.json()["sandbox_id"] != first.json()["sandbox_id"]

    path = f"{SANDBOXES}/{first.json()['sandbox_id']}"
    deleted = server.api.delete(path, headers=key)
    server.wait(deleted)
    assert server.api.delete(path, headers=key).json() == deleted.json()
    assert server.api.delete(path).status_code == 404


def test_a_refused_request_leaves_its_key_free(server):
    key = {"idempotency-key": "retry"}
    assert server.api.post(SANDBOXES, json={"name": 1}, headers=key).status_code == 422
    assert server.api.post(SANDBOXES, json={}, headers=key).status_code == 202


BAD_CREATES = [
    ({"name": 1}, 422, "name"),
    ({"name": "x" * 257}, 400, "name"),
    ({"name": "a\0b"}, 400, "name"),
    ({"template": "missing"}, 404, "template"),
    ({"template": "../etc"}, 400, "template"),
    ({"runtime": "gvisor"}, 400, "runtime"),
    ({"runtime": "fc"}, 400, "runtime"),
    ({"metadata": []}, 422, "metadata"),
    ({"metadata": {"a": {}}}, 422, "metadata"),
    ({"metadata": {"a": "x" * 1025}}, 400, "metadata"),
    ({"metadata": {str(n): n for n in range(65)}}, 400, "metadata"),
    ({"env": {"A": 1}}, 422, "env"),
    ({"env": {"A=B": "c"}}, 400, "env"),
    ({"env": {f"K{n}": "x" * 8000 for n in range(9)}}, 400, "env"),
    ({"resources": {"vcpu": 33}}, 400, "resources.vcpu"),
    ({"resources": {"memory_mib": 1.5}}, 422, "resources.memory_mib"),
    ({"network_policy": {"egress": {"default_action": "maybe"}}}, 422, "network_policy"),
    ({"network_policy": {"padding": "x" * 200_000}}, 400, "network_policy"),
    ({"idle_timeout": "soon"}, 400, "idle_timeout"),
    ({"idle_timeout": "1.5s"}, 400, "idle_timeout"),
    ({"idle_action": "delete"}, 400, "idle_action"),
    ({"idle_timeout": "1h", "auto_lifecycle": {}}, 400, "auto_lifecycle"),
    ({"auto_lifecycle": {"stages": [1]}}, 422, "auto_lifecycle.stages.condition_set"),
    ({"actions": ["no spaces"]}, 400, "actions"),
    ({"webhook_url": "ftp://example.com"}, 400, "webhook_url"),
]


def test_bad_input_names_its_field_and_changes_nothing(server):
    for body, status, field in BAD_CREATES:
        refused = server.api.post(SANDBOXES, json=body)
        assert (refused.status_code, details(refused)) == (status, {"field": field}), body
        assert refused.json()["request_id"] == refused.headers["x-request-id"]
    for key in "", "x" * 1025:
        refused = server.api.post(SANDBOXES, json={}, headers={"idempotency-key": key})
        assert (refused.status_code, details(refused)) == (400, {"field": "Idempotency-Key"})
    assert server.api.get(SANDBOXES).json()["data"] == []

    assert server.api.get(f"{SANDBOXES}/sbx_1").status_code == 400
    assert server.api.get(f"{SANDBOXES}/sbx_{uuid.uuid4()}").status_code == 404
    assert server.api.get(f"/v1/operations/op_{uuid.uuid4()}").status_code == 404


def test_a_sandbox_that_cannot_start_says_why(server):
    rule = {
        "rule_id": "r",
        "destination": {"exact_host": "api.example.com"},
        "credential_header_bindings": [{"header_name": "x-key", "credential_reference_id": "gone"}],
        "supported_http_methods": ["GET"],
    }
    policy = {
        "egress": {"default_action": "deny", "allow": [{"domain": "api.example.com"}]},
        "tls_interception": "on",
        "network_credential_rules": [rule],
    }
    operation = server.wait(server.api.post(SANDBOXES, json={"network_policy": policy}))
    assert operation["state"] == "failed" and "gone" in operation["terminal_error"]
    path = f"{SANDBOXES}/{operation['target_id']}"
    sandbox = server.api.get(path).json()
    assert (sandbox["state"], sandbox["failure_code"]) == ("failed", "runtime_failure")
    assert details(server.api.post(f"{path}:wake"))["reason"] == "sandbox_not_running"
    assert server.wait(server.api.delete(path))["state"] == "succeeded"

    path = f"{SANDBOXES}/{server.create()}"
    change = {"network_policy": {"mode": "set", "policy": policy}}
    assert "gone" in server.wait(server.api.patch(path, json=change))["terminal_error"]
    assert server.api.get(f"{path}/network-policy").status_code == 404


def test_a_keeper_that_is_killed_fails_its_own_sandbox(server, airlock):
    doomed = f"{SANDBOXES}/{server.create()}"
    (keeper,) = airlock.pids("airlock-keeper")
    spared = f"{SANDBOXES}/{server.create()}"
    os.kill(keeper, signal.SIGKILL)
    wait_until(lambda: server.api.get(doomed).json()["state"] == "failed", "the failure")
    assert "killed" in server.api.get(doomed).json()["conditions"][0]["message"]
    assert server.api.get(spared).json()["state"] == "running"
    assert len(os.listdir(airlock.home / "live")) == 1


def test_kill_stops_a_sandbox_and_keeps_its_record(server, airlock):
    path = f"{SANDBOXES}/{server.create()}"
    assert server.wait(server.api.post(f"{path}:kill"))["result"]["state"] == "stopped"
    assert airlock.pids("airlock-keeper") == []
    assert server.api.get(path).json()["state"] == "stopped"
    for verb in "pause", "suspend", "wake", "resume":
        assert details(server.api.post(f"{path}:{verb}"))["state"] == "stopped"
    assert server.api.post(f"{path}:checkpoint").status_code == 409


def test_a_policy_is_replaced_while_the_sandbox_runs(serve, origins):
    site = origins.https("api.example.com")
    server = serve()
    sandbox = server.create()
    path = f"{SANDBOXES}/{sandbox}"
    fetch = ["curl", "-sf", "-o/dev/null", "https://api.example.com"]
    assert server.run(sandbox, *fetch).returncode != 0

    policy = {
        "egress": {"default_action": "deny", "allow": [{"domain": "API.example.com."}]},
        "tls_interception": "on",
    }
    change = {"network_policy": {"mode": "set", "policy": policy}, "metadata": {"v": 2}}
    assert server.wait(server.api.patch(path, json=change))["state"] == "succeeded"
    assert server.run(sandbox, *fetch).returncode == 0 and len(site.requests) == 1
    stored = server.api.get(f"{path}/network-policy")
    assert stored.json()["egress"]["allow"] == [{"domain": "api.example.com"}]
    assert stored.headers["etag"] and server.api.get(path).json()["metadata"] == {"v": 2}

    for change, status in [
        ({"metadata": {"v": 3}, "network_policy": {"mode": "set"}}, 422),
        ({"metadata": {"v": 3}, "network_policy": {"mode": "merge"}}, 400),
        ({"metadata": {"v": 3}, "resources": {"vcpu": 2}}, 412),
    ]:
        assert server.api.patch(path, json=change).status_code == status
    assert server.api.get(path).json()["metadata"] == {"v": 2}

    change = {"network_policy": {"mode": "inherit_template_default"}}
    assert server.wait(server.api.patch(path, json=change))["state"] == "succeeded"
    assert server.run(sandbox, *fetch).returncode != 0 and len(site.requests) == 1


def test_the_environment_reaches_commands(server):
    sandbox = server.create(env={"GREETING": "a b\nc"})
    assert server.run(sandbox, "printenv", "GREETING").stdout == "a b\nc\n"


def test_an_operations_events_are_paged_and_streamed(server):
    path = f"/v1/operations/{server.api.post(SANDBOXES, json={}).json()['operation_id']}/events"
    streamed = events(server.api.get(path, headers=EVENTS).text)
    names = ["operation.created", "operation.claimed", "operation.completed"]
    assert [(number, name) for number, name, _ in streamed] == list(enumerate(names, 1))
    assert server.api.get(path).json()["data"] == [data for *_, data in streamed]
    assert (
        events(server.api.get(path, headers=EVENTS | {"last-event-id": "2"}).text) == streamed[2:]
    )
    assert server.api.get(path, headers=EVENTS | {"last-event-id": "x"}).status_code == 400


def test_lifecycle_events_follow_a_sandbox_to_its_end(server):
    server.create()
    path = f"{SANDBOXES}/{server.create()}"
    with server.api.stream("GET", f"{path}/lifecycle-events") as stream:
        server.wait(server.api.patch(path, json={"metadata": {}}))
        server.api.delete(path)
        seen = events(stream.read().decode())
    kinds = [data["event"]["kind"] for _, name, data in seen if name == "operation.completed"]
    assert kinds == ["create_sandbox", "update_sandbox", "delete_sandbox"]
    assert [number for number, *_ in seen] == list(range(1, 10))


def test_an_idle_sandbox_is_deleted_unless_a_call_uses_it(server):
    wish = {"idle_timeout": "1h", "idle_action": "delete"}
    used, idle = (f"{SANDBOXES}/{server.create(**wish)}" for _ in range(2))
    command = {"json": {"command": ["sleep", "1000"]}, "headers": EVENTS}
    with (
        server.api.stream("POST", f"{used}/commands", **command),
        server.api.stream("GET", f"{idle}/lifecycle-events"),
    ):
        for path in used, idle:
            answer = server.api.post(f"{path}:set_timeout", json={"timeout": "1s"}).json()
            assert answer["idle_timeout"] == "1s" and answer["expires_at"]
        wait_until(lambda: server.api.get(idle).status_code == 404, "the idle one to go")
        assert server.api.get(used).json()["state"] == "running"
    wait_until(lambda: server.api.get(used).status_code == 404, "the other to go")


def test_the_idle_clock_restarts_when_a_call_ends(server):
    path = f"{SANDBOXES}/{server.create(idle_timeout='1h', idle_action='delete')}"
    command = {"json": {"command": ["sleep", "1000"]}, "headers": EVENTS}
    with server.api.stream("POST", f"{path}/commands", **command):
        wait_until(lambda: server.log("request"))
        during = server.api.get(path).json()["expires_at"]
    wait_until(lambda: server.api.get(path).json()["expires_at"] > during, "a later expiry")


def test_ended_sandboxes_are_bounded_and_expire(server, airlock):
    path = f"{SANDBOXES}/{server.create()}"
    server.wait(server.api.post(f"{path}:kill"))
    assert server.api.get(path).json()["expires_at"]
    with contextlib.closing(sqlite3.connect(airlock.home / "server.db")) as database, database:
        assert database.execute("SELECT count, ended FROM sandbox_usage").fetchall() == [(0, 1)]
        database.execute("UPDATE sandbox_usage SET ended = 1000")
    assert server.api.post(SANDBOXES, json={}).json()["code"] == "quota_exceeded"
    server.wait(server.api.delete(path))
    assert server.create()


def test_a_key_loses_a_sandbox_that_another_has_widened(server):
    narrow = server.client(server.new_key("narrow", "--allow", "a.example.com"))
    path = f"{SANDBOXES}/{server.create(narrow)}"
    wide = {"mode": "set", "policy": {"egress": {"default_action": "allow"}}}
    server.wait(server.api.patch(path, json={"network_policy": wide}))
    assert narrow.post(f"{path}/commands", json={"command": ["true"]}).status_code == 403


def test_the_operator_names_aliases(serve):
    server = serve("--template-alias", "seed=host", "--runtime-alias", "firecracker=namespace")
    sandbox = server.create(template="seed:latest", runtime="fc")
    found = server.api.get(f"{SANDBOXES}/{sandbox}").json()
    assert (found["template"], found["runtime"]) == ("seed:latest", "namespace")


def test_the_operator_is_warned_of_likely_slips(serve, airlock):
    server = serve("--template-alias", "seed=unbuilt")
    assert "unbuilt" in server.log("template_missing")[0]["error"]
    assert "unbuilt" in airlock.cli("key", "create", "k", "--template", "unbuilt").stderr
    assert "no key yet" in airlock.cli("tenant", "set", "defualt", "--sandboxes", "1").stderr
    assert airlock.cli("tenant", "set", "default", "--sandboxes", "1").stderr == ""


@pytest.mark.as_root
def test_a_task_that_runs_out_of_memory_says_so(serve):
    server = serve("--memory", "64M")
    result = server.api.post("/api/tasks", json={"code": "x = b'a' * (200 << 20)"}).json()
    assert result["exit_code"] == 137 and "memory limit" in result["error"]
