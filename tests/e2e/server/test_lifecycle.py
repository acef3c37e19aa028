"""What the server decides about sandboxes that last: clocks, order, retention and rights."""

import contextlib
import os
import signal
import sqlite3
import time

import pytest

from support import runtimes, templates, wait_until
from support.server import Server
from support.sessions import Box, invalid, refusal, types, until

SANDBOXES = "/v1/sandboxes"
HOUR = 3600_000
ALLOW = {"egress": {"default_action": "deny", "allow": [{"domain": "api.example.com"}]}}


def sql(server, statement, *values):
    db = sqlite3.connect(server.airlock.home / "server.db", timeout=30)
    with contextlib.closing(db), db:
        return db.execute(statement, values).fetchall()


def pass_time(server, hours):
    """Moves every clock back, while no server runs."""
    columns = ["used_at", "due_at", "expires_at", "checkpoint_at"]
    shifts = ", ".join(f"{c} = CASE WHEN {c} > 0 THEN {c} - ?1 ELSE 0 END" for c in columns)
    assert server.stop() == 0
    sql(server, f"UPDATE sandboxes SET {shifts}", int(hours * HOUR))
    server.start()


def record(box):
    return box.api.get(box.path).json()


def await_state(box, state):
    wait_until(lambda: record(box).get("state") == state, f"it to be {state}")


def do(box, verb, **body):
    return box.server.do(box.id, verb, **body)


def ask(box, verb, **body):
    return box.api.post(f"{box.path}:{verb}", json=body)


def loss(box):
    found = [c for c in record(box)["conditions"] if c["condition_type"] == "state_preserved"]
    return found[0] if found else None


def snapshots(box, tier=None):
    ready = [s for s in box.get("snapshots")["data"] if s["state"] == "ready"]
    return [s for s in ready if tier in (None, s["retention_tier"])]


def stages(*pairs, source="access", wake=()):
    return {
        "wake": {"on": wake},
        "condition_sets": {"idle": {"kind": "inactivity", "activity_source": source}},
        "stages": [{"condition_set": "idle", "at": at, "action": action} for at, action in pairs],
    }


def end_keepers(server, signo):
    for keeper in server.airlock.pids("airlock-keeper"):
        os.kill(keeper, signo)
    wait_until(lambda: not server.airlock.pids("airlock-keeper"), "the keepers to end")


@contextlib.contextmanager
def held(server):
    """The only keeper stands still, so that operations queue up."""
    (keeper,) = server.airlock.pids("airlock-keeper")
    os.kill(keeper, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(keeper, signal.SIGCONT)


def reboot(server):
    """Ends all that runs, and dates it to another boot."""
    server.kill()
    end_keepers(server, signal.SIGKILL)
    home = server.airlock.home
    for started in [folder / "started" for folder in home.glob("*/*")]:
        if not started.is_symlink():
            continue
        incarnation = os.readlink(started).split()[0]
        started.unlink()
        started.symlink_to(f"{incarnation} 00000000-0000-0000-0000-000000000000")
    server.start()


def test_by_default_it_sleeps_after_six_hours_and_keeps_its_processes(server):
    box = Box(server)
    shown = record(box)
    assert (shown["idle_timeout"], shown["idle_action"]) == ("21600s", "pause")
    assert (shown["saves_memory"], shown["wake_on"], shown["expires_at"]) == (False, [], None)
    pid = box.sh("sleep 1000 >/dev/null 2>&1 & echo $!").strip()
    pass_time(server, 6.01)
    await_state(box, "paused")
    wait_until(lambda: snapshots(box), "its files to be saved")

    absent = {"reason": "sandbox_not_running", "state": "paused", "wake": f"POST {box.path}:wake"}
    assert refusal(box.post("commands", command=["true"])) == (409, "conflict", absent)
    assert "paused; wake it" in box.post("commands", command=["true"]).json()["message"]
    do(box, "wake")
    box.sh(f"kill -0 {pid}")
    assert record(Box(server, idle_timeout="1h", idle_action="pause"))["idle_action"] == "pause"


def test_stages_follow_one_another_and_use_wakes_it(server):
    plan = stages(("1h", "pause"), ("2h", "suspend"), ("3h", "delete"), wake=["command"])
    box = Box(server, auto_lifecycle=plan)
    box.sh("echo kept >note")
    pass_time(server, 1.1)
    await_state(box, "paused")
    pass_time(server, 1)
    await_state(box, "suspended")
    assert loss(box)["reason"] == "files_only"

    assert box.post("files:stat", path="note").status_code == 409
    assert box.api.get(f"{box.path}/processes").status_code == 409
    assert box.sh("cat note") == "kept\n"
    pass_time(server, 3.1)
    wait_until(lambda: box.api.get(box.path).status_code == 404, "its deletion")


def test_an_idle_timeout_wakes_on_any_access(server):
    box = Box(server, idle_timeout="1h", idle_action="suspend")
    box.sh("echo kept >note")
    pass_time(server, 1.1)
    await_state(box, "suspended")
    assert box.post("files:stat", path="note").status_code == 200
    do(box, "pause")
    assert box.post("port-sessions", port=8000, protocol="tcp").status_code == 201
    await_state(box, "running")


def test_a_running_command_keeps_it_awake_if_its_stage_says_so(server):
    busy, idle = (
        Box(server, auto_lifecycle=stages(("1h", "pause"), source="command")) for _ in "12"
    )
    with busy.follow(busy.command("echo up; sleep 1000")) as events:
        until(events, b"up")
    pass_time(server, 1.1)
    await_state(idle, "paused")
    put_off = "SELECT 1 FROM sandboxes WHERE id = ? AND due_at > ?"
    wait_until(lambda: sql(server, put_off, busy.id, time.time() * 1000), "its sleep to be put off")
    assert record(busy)["state"] == "running"


def test_bad_requests_name_their_field(server):
    box = Box(server)
    for verb, body, expected in [
        ("fork", {"count": 0}, invalid("count")),
        ("fork", {"count": 101}, invalid("count")),
        ("suspend", {"memory": "no"}, invalid("memory", 422)),
        ("checkpoint", {"name": "a/b"}, invalid("name")),
        ("checkpoint", {"name": ".."}, invalid("name")),
        ("checkpoint", {"name": "snap_1"}, invalid("name")),
        ("checkpoint", {"name": "host"}, (409, "conflict", {"field": "name"})),
        ("rollback", {}, invalid("snapshot_name", 422)),
        ("rollback", {"snapshot_name": "x"}, (404, "not_found", {"field": "snapshot_name"})),
        ("enable_snapshots", {"interval": "59s"}, invalid("interval")),
        ("enable_snapshots", {"retention": "366d"}, invalid("retention")),
    ]:
        assert refusal(ask(box, verb, **body)) == expected, (verb, body)
    swapped = stages(("1m", "delete"), ("2m", "suspend"))
    for plan in stages(("1h", "pause"), source="moon"), stages(wake=["moon"]), swapped:
        assert server.api.post(SANDBOXES, json={"auto_lifecycle": plan}).status_code == 400
    assert box.get("snapshots")["data"] == [] and record(box)["snapshot_schedule"] is None


def test_operations_take_turns_and_a_kill_cancels_those_before_it(server, airlock):
    box = Box(server)
    box.sh("echo kept >note")
    verbs = ["pause", "checkpoint", "suspend", "wake", "stop", "start"]
    asked = [ask(box, verb) for verb in verbs]
    assert box.sh("cat note") == "kept\n"
    outcomes = [server.wait(accepted)["result"]["state"] for accepted in asked]
    assert outcomes == ["paused", "paused", "suspended", "running", "stopped", "running"]

    (keeper,) = airlock.pids("airlock-keeper")
    os.kill(keeper, signal.SIGSTOP)
    asked = [ask(box, "pause")]
    assert record(box)["state"] == "pausing"
    asked += [ask(box, verb) for verb in ("checkpoint", "wake", "kill", "start")]
    assert server.wait(asked[2])["state"] == "canceled"
    os.kill(keeper, signal.SIGCONT)
    states = [server.wait(accepted)["state"] for accepted in asked[1:]]
    assert states == ["canceled", "canceled", "succeeded", "succeeded"]
    assert box.get(f"snapshots/{asked[1].json()['snapshot_id']}")["state"] == "failed"
    assert box.sh("cat note") == "kept\n" and loss(box)["reason"] == "not_saved"


def test_a_suspend_ends_a_stream_without_an_error(server):
    box = Box(server)
    with box.follow(box.command("echo up; sleep 1000")) as events:
        until(events, b"up")
        do(box, "suspend")
        rest = list(events)
    assert "error" not in types(rest) and rest[-1]["reason"] == "backend_reconnecting"


def test_after_a_reboot_each_comes_back_and_says_what_it_lost(server):
    saved, unsaved, paused, suspended = (Box(server, env={"WHO": "me"}) for _ in range(4))
    for box in saved, unsaved, paused, suspended:
        box.sh("echo old >note")
    snapshot = do(saved, "checkpoint")["snapshot_id"]
    saved.sh("echo new >note")
    do(paused, "checkpoint")
    do(paused, "pause")
    do(suspended, "suspend")
    reboot(server)

    assert saved.sh("cat note") == "old\n"
    assert loss(saved)["reason"] == "host_rebooted" and snapshot in loss(saved)["message"]
    assert unsaved.sh("ls; echo $WHO") == "me\n"
    assert "no snapshot" in loss(unsaved)["message"]
    await_state(paused, "suspended")
    assert [loss(box)["reason"] for box in (paused, suspended)] == ["host_rebooted", "files_only"]
    for box in paused, suspended:
        do(box, "wake")
        assert box.sh("cat note") == "old\n"


@pytest.mark.vm
def test_a_microvm_that_idles_is_suspended_with_its_processes(
    stage, resolver, python_root, prepared_kernel
):
    with runtimes.lab(stage, os.geteuid(), resolver) as lab:
        try:
            lab.use("qemu", python_root, lambda: prepared_kernel)
            server = Server(lab)
            box = Box(server)
            pid = box.sh("sleep 1000 >/dev/null 2>&1 & echo $!").strip()
            assert (record(box)["idle_action"], record(box)["saves_memory"]) == ("suspend", True)
            pass_time(server, 6.01)
            await_state(box, "suspended")
            assert [s["snapshot_type"] for s in snapshots(box)] == ["full"] and not loss(box)
            do(box, "wake")
            reboot(server)
            box.sh(f"kill -0 {pid}")
            server.close()
        finally:
            lab.finish()


def test_a_guest_that_works_stays_awake_if_its_stage_says_so(server):
    busy, idle = (
        Box(
            server, auto_lifecycle=stages(("1s", "pause"), source="guest_activity", wake=["access"])
        )
        for _ in "12"
    )
    busy.sh("yes >/dev/null 2>&1 &")
    used_at = "SELECT used_at FROM sandboxes WHERE id = ?"
    for _ in range(3):
        before = sql(server, used_at, busy.id)
        wait_until(
            lambda before=before: (
                sql(server, used_at, busy.id) != before or record(busy)["state"] != "running"
            ),
            "a look at it",
        )
    assert record(busy)["state"] == "running"
    await_state(idle, "paused")


def test_a_schedule_is_kept_thinned_and_expires(server):
    box = Box(server)
    do(box, "enable_snapshots", interval="1m")
    assert record(box)["snapshot_schedule"] == {"interval": "60s", "retention": "604800s"}

    def await_another(known):
        return wait_until(lambda: {s["id"] for s in snapshots(box, "periodic")} - {*known}, "one")

    made = []
    for _ in range(3):
        made += await_another(made)
        if len(made) == 3:  # as if all were from one hour, some hours ago
            hour = (int(time.time() * 1000) // HOUR - 3) * HOUR
            sql(server, "UPDATE snapshots SET created_at = ?", hour)
        pass_time(server, 1 / 60)
    made += await_another(made)
    do(box, "disable_snapshots")
    assert [s["id"] for s in snapshots(box)] == [made[3], made[0]]

    server.stop()
    sql(server, "UPDATE snapshots SET expires_at = 1")
    server.start()
    wait_until(lambda: sql(server, "SELECT id FROM snapshots") == [(made[3],)], "a collection")
    assert [s["id"] for s in snapshots(box)] == [made[3]], "it would come back from that one"


def test_snapshots_are_deleted_unless_they_are_needed(server):
    box = Box(server)
    box.sh("echo first >note")
    first = do(box, "checkpoint", label="first")["snapshot_id"]
    for _ in range(3):
        last = do(box, "suspend")["snapshot_id"]
        do(box, "wake")
    assert len(snapshots(box, "resume")) == 2
    assert box.api.delete(f"{box.path}/snapshots/{last}").status_code == 204
    assert box.api.get(f"/v1/snapshots/{last}").status_code == 404
    assert record(box)["last_snapshot_id"] == snapshots(box)[0]["id"]

    assert do(box, "rollback", snapshot_name="first")["state"] == "stopped"
    assert box.api.delete(f"/v1/snapshots/{first}").status_code == 409
    # One at rest is copied, and given a name, without being started.
    (fork,) = ask(box, "fork").json()["forks"]
    assert do(box, "checkpoint", name="base")["snapshot_id"] == first
    assert server.wait(box.api.delete(box.path))["state"] == "succeeded"
    assert [s["name"] for s in box.api.get("/v1/snapshots").json()["data"]] == ["base"]
    assert box.api.delete("/v1/snapshots/base").status_code == 204

    server.wait(fork["operation_id"])
    for verb in "kill", "start":
        server.do(fork["sandbox_id"], verb)
    assert server.run(fork["sandbox_id"], "cat", "note").stdout == "first\n"
    server.wait(box.api.delete(f"{SANDBOXES}/{fork['sandbox_id']}"))
    wait_until(lambda: not sql(server, "SELECT id FROM snapshots"), "a collection")


def test_a_snapshot_keeps_its_template(serve, airlock, small_template):
    server = serve()
    box = Box(server, template=small_template, runtime="namespace")
    box.sh("echo kept >note")
    do(box, "suspend")
    airlock.cli("template", "rm", small_template, check=True)
    do(box, "wake")
    assert box.sh("cat note") == "kept\n"


def test_quotas_hold_for_forks_starts_and_checkpoints(server, airlock):
    airlock.cli("tenant", "set", "default", "--sandboxes", "2", "--snapshots", "1", check=True)
    over = (429, "quota_exceeded", {"quota": "sandboxes"})
    box = Box(server)
    assert refusal(ask(box, "fork", count=2)) == over
    assert len(server.api.get(SANDBOXES).json()["data"]) == 1 and not box.get("snapshots")["data"]
    do(box, "checkpoint")
    assert refusal(ask(box, "checkpoint"))[2] == {"quota": "snapshots"}

    stopped = do(box, "stop")["snapshot_id"]
    server.do(server.create(), "suspend")
    server.create()
    assert refusal(ask(box, "start")) == over
    assert refusal(ask(box, "rollback", snapshot_name=stopped, auto_restart=True)) == over


def test_a_snapshot_gives_no_caller_more_than_its_sandbox_would(server, airlock):
    box = Box(server, network_policy=ALLOW)
    private = do(box, "checkpoint")["snapshot_id"]
    do(box, "checkpoint", name="shared")

    stranger = server.client(server.new_key("other", "--tenant", "other"))
    assert stranger.get("/v1/snapshots").json()["data"] == []
    for name in private, "shared":
        assert stranger.get(f"/v1/snapshots/{name}").status_code == 404
        assert stranger.delete(f"/v1/snapshots/{name}").status_code == 404
        assert stranger.post(SANDBOXES, json={"template": name}).status_code == 404

    narrow = server.client(server.new_key("narrow", "--allow", "b.example.com"))
    assert narrow.post(SANDBOXES, json={"template": private}).status_code == 403
    assert narrow.post(f"{box.path}:fork").status_code == 403
    for name in private, "shared":
        assert narrow.delete(f"/v1/snapshots/{name}").status_code == 403
    own = f"{SANDBOXES}/{server.create(narrow, template='shared')}"
    assert "api.example.com" not in narrow.get(f"{own}/network-policy").text
    assert narrow.post(f"{own}:rollback", json={"snapshot_name": private}).status_code == 404
    assert narrow.post(f"{own}:checkpoint", json={"name": "shared"}).status_code == 409

    fixed = server.client(server.new_key("fixed", "--template", "host"))
    assert fixed.post(SANDBOXES, json={"template": "shared"}).status_code == 403


def test_a_snapshot_cannot_stand_in_for_a_later_template(server, request):
    server.do(server.create(), "checkpoint", name=templates.SMALL)
    name = request.getfixturevalue("small_template")
    assert record(Box(server, template=name, runtime="namespace"))["source_snapshot_id"] is None


def test_it_comes_back_though_the_server_saw_the_host_go_down(server):
    box = Box(server)
    box.sh("echo kept >note")
    do(box, "checkpoint")
    # A task that never ends keeps the server draining.
    (keeper,) = server.airlock.pids("airlock-keeper")
    task = {"language": "shell", "code": "echo up; sleep 1000"}
    stream = {"accept": "text/event-stream"}
    with server.api.stream("POST", "/api/tasks", json=task, headers=stream) as running:
        lines = running.iter_lines()
        next(line for line in lines if "stdout" in line)
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: server.log("draining"))
        os.kill(keeper, signal.SIGTERM)
        wait_until(lambda: keeper not in server.airlock.pids("airlock-keeper"))
    assert server.process.wait() == 0
    reboot(server)
    assert box.sh("cat note") == "kept\n" and loss(box)["reason"] == "host_rebooted"


def test_a_deadline_that_passed_in_its_sleep_deletes_nothing(server):
    failed, stopped = Box(server), Box(server)
    do(stopped, "suspend")
    do(failed, "checkpoint")
    do(failed, "pause")
    sql(server, "UPDATE sandboxes SET deadline_at = 1, deadline_ms = ?", HOUR)
    end_keepers(server, signal.SIGKILL)
    await_state(failed, "failed")
    do(stopped, "stop")
    for box in failed, stopped:
        do(box, "disable_snapshots")  # a round, which would find the deadline
        assert record(box)["expires_at"] is None
        do(box, "start")
        assert record(box)["expires_at"] is not None


def test_a_pause_at_a_deadline_saves_the_files(server):
    box = Box(server)
    sql(server, "UPDATE sandboxes SET deadline_at = 1, due_at = 1, deadline_sleeps = 1")
    await_state(box, "paused")
    wait_until(lambda: snapshots(box), "its files to be saved")


def test_a_stopped_sandbox_can_be_spared_its_deletion(server):
    box = Box(server, idle_timeout="1h", idle_action="delete")
    do(box, "stop")
    assert record(box)["expires_at"] is not None
    server.wait(box.api.patch(box.path, json={"auto_lifecycle": {"mode": "set", "policy": {}}}))
    assert record(box)["expires_at"] is None


def test_a_start_counts_though_a_stop_is_queued_behind_it(server, airlock):
    airlock.cli("tenant", "set", "default", "--sandboxes", "2", check=True)
    box = Box(server)
    with held(server):  # the fork cannot start before its snapshot is made
        (fork,) = ask(box, "fork").json()["forks"]
        path = f"{SANDBOXES}/{fork['sandbox_id']}"
        server.do(fork["sandbox_id"], "kill")
        assert box.api.post(f"{path}:fork").status_code == 409
        asked = [box.api.post(f"{path}:{verb}") for verb in ("start", "stop")]
        assert refusal(box.api.post(SANDBOXES, json={}))[1] == "quota_exceeded"
    assert [server.wait(accepted)["state"] for accepted in asked] == ["succeeded"] * 2
    server.create()


def test_copies_of_a_sandbox_with_no_size_count_towards_a_later_quota(server, airlock):
    box = Box(server)
    snapshot = do(box, "checkpoint")["snapshot_id"]
    airlock.cli("tenant", "set", "default", "--memory", "512M", check=True)
    over = (429, "quota_exceeded", {"quota": "memory_mib"})
    assert refusal(ask(box, "fork", count=2)) == over
    assert box.api.post(SANDBOXES, json={"template": snapshot}).status_code == 202
    assert refusal(box.api.post(SANDBOXES, json={"template": snapshot})) == over


def test_a_name_belongs_to_the_key_that_gave_it(server):
    box = Box(server)
    narrow = server.client(server.new_key("narrow", "--allow", "b.example.com"))

    def take(name):
        return narrow.post(f"{box.path}:checkpoint", json={"name": name})

    with held(server):
        first = ask(box, "checkpoint", name="base")
        assert take("base").status_code == 409
    server.wait(first)
    assert take("base").status_code == 409
    for _ in "12":
        assert server.wait(take("mine"))["state"] == "succeeded"
    assert narrow.delete("/v1/snapshots/mine").status_code == 204
