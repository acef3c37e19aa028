"""airlock sandbox's verbs for sandboxes that last, and airlock snapshot, against a real server."""

import json

import pytest

from support import canary, wait_until


@pytest.fixture
def client(airlock, server):
    airlock.env |= {"AIRLOCK_URL": server.url, "AIRLOCK_API_KEY": server.key}
    return lambda *args, check=True: airlock.cli("sandbox", *args, check=check)


@pytest.fixture
def box(client):
    """The id of a sandbox whose name is box."""
    return client("create", "--name", "box").stdout.strip()


def write(client, sandbox, text):
    client("exec", sandbox, "--", "sh", "-c", f"printf {text} > ~/note")


def read(client, sandbox):
    return client("exec", sandbox, "--", "sh", "-c", "cat ~/note").stdout


def state(server, sandbox):
    return server.api.get(f"/v1/sandboxes/{sandbox}").json()["state"]


def test_each_verb_waits_for_its_state(client, server, box):
    write(client, box, "kept")
    for verb, expected in [
        ("pause", "paused"),
        ("wake", "running"),
        ("suspend", "suspended"),
        ("wake", "running"),
        ("stop", "stopped"),
        ("start", "running"),
    ]:
        assert json.loads(client(verb, "box", "--json").stdout)["kind"] == f"{verb}_sandbox"
        assert state(server, box) == expected
    assert "ended its processes" in client("suspend", "box").stderr
    client("resume", "box")
    client("pause", "box")
    assert client("wake", "box").stderr == ""
    write(client, box, "lost")
    client("kill", "box")
    refused = client("wake", "box", check=False)
    assert refused.returncode == 1 and "stopped" in refused.stderr
    client("restore", "box")
    assert read(client, box) == "kept"


def test_checkpoints_are_listed_rolled_back_to_forked_and_used_as_templates(client, box):
    write(client, box, "first")
    first = client("checkpoint", "box", "--label", "a\x1b[2J").stdout.strip()
    write(client, box, "second")
    named = json.loads(client("checkpoint", "box", "--name=ready", "--files-only", "--json").stdout)
    assert (named["state"], named["snapshot_type"]) == ("ready", "disk")
    table = client("snapshots", "box").stdout
    assert [row.split()[0] for row in table.splitlines()] == ["ID", named["id"], first]
    assert str(named["size_bytes"]) in table and "\x1b" not in table

    client("rollback", "box", first, "--files-only")
    forks = client("fork", "box", "-n2").stdout.split()
    assert [read(client, sandbox) for sandbox in {box, *forks}] == ["first"] * 3
    client("rm", box, *forks)
    assert read(client, client("create", "--template", "ready").stdout.strip()) == "second"
    client("rm-snapshot", "ready")
    assert client("snapshots", "--json").stdout == "[]\n"


def test_schedules_and_bad_options(client, server, box):
    client("schedule", "box", "--every", "2m", "--keep", "1d")
    assert "120s" in server.api.get(f"/v1/sandboxes/{box}").text
    client("schedule", "box", "--off")
    assert "120s" not in server.api.get(f"/v1/sandboxes/{box}").text
    for args, status, words in [
        (["schedule", "box", "--every", "1s"], 1, "interval"),
        (["schedule", "box", "--off", "--keep", "1d"], 2, "--off"),
        (["fork", "box", "--count", "0"], 2, "--count"),
        (["create", "--pause-after", "soon"], 1, "--pause-after"),
        (["rm-snapshot", "nothing"], 1, "no such snapshot"),
    ]:
        result = client(*args, check=False)
        assert result.returncode == status and words in result.stderr


def test_an_idle_sandbox_sleeps_and_use_wakes_it(client, server):
    box = client("create", "--pause-after", "1s", "--delete-after", "1h").stdout.strip()
    wait_until(lambda: state(server, box) == "paused")
    assert client("exec", box, "--", "echo", "awake").stdout == "awake\n"


def test_the_operator_verifies_exports_and_collects(airlock, client, box):
    def snapshot(*args, check=True):
        return airlock.cli("snapshot", *args, check=check)

    words = canary()
    write(client, box, words)
    made = client("checkpoint", "box").stdout.strip()
    assert snapshot("list").stdout.splitlines()[1].startswith(made)
    assert made not in snapshot("list", "--tenant", "another").stdout
    assert snapshot("verify").stdout == f"{made} is whole\n"
    snapshot("export", made, "plain")
    assert words.encode() in airlock.work_path("plain/files").read_bytes()
    assert "exists" in snapshot("export", made, "plain", check=False).stderr

    assert "is whole" in snapshot("rm", made, check=False).stderr
    chunks = airlock.home / "snapshots/default/chunks"
    assert all(words.encode() not in chunk.read_bytes() for chunk in chunks.iterdir())
    chunk = next(chunks.iterdir())
    chunk.write_bytes(chunk.read_bytes()[:-1])
    for args in (["verify"], ["export", made, "other"]):
        result = snapshot(*args, check=False)
        assert result.returncode == 1 and f"chunk {chunk.name} is damaged" in result.stderr
    assert not airlock.work_path("other").exists()
    snapshot("rm", made)
    assert "has no snapshot" in snapshot("rm", made, check=False).stderr
    snapshot("collect")
    assert not list(chunks.iterdir())
