"""Warm pools: sandboxes that are prepared before anyone asks for one."""

import os
import signal

import pytest

from support import SLOW, runtimes, wait_until
from support.lasting import lab_for
from support.policies import credentialed
from support.server import Server
from support.sessions import Box


def waiting(server, added):
    """The live folders, once so many sandboxes have been prepared."""
    wait_until(lambda: len(server.log("pool_added")) >= added, "the pool to fill")
    return {path.name for path in (server.airlock.home / "live").iterdir()}


def folder(box):
    return box.id.replace("-", "")[-16:]


def test_a_pooled_sandbox_gets_its_own_policy_and_environment(serve, airlock, origins):
    api = origins.https("api.example.com")
    token = airlock.secret("token")
    server = serve("--warm-pool", "host=2")
    prepared = waiting(server, 2)
    allowed = Box(server, network_policy=credentialed("api.example.com"), env={"WHO": "first"})
    closed = Box(server)
    assert {folder(allowed), folder(closed)} == prepared

    fetch = "echo $WHO $(curl -so /dev/null -w %{http_code} https://api.example.com)"
    assert allowed.sh(fetch).split() == ["first", "200"]
    assert api.last.headers.get("authorization") == f"Bearer {token}"
    assert closed.sh(fetch).split() == ["403"]
    listed = [sandbox["id"] for sandbox in server.api.get("/v1/sandboxes").json()["data"]]
    assert listed == [closed.id, allowed.id]
    assert len(waiting(server, 4)) == 4


def test_it_serves_only_its_tenant_and_the_default_sizes(serve):
    server = serve("--warm-pool", "host=1", "--memory", "512M")
    prepared = waiting(server, 1)
    other = server.client(server.new_key("other", "--tenant", "other"))
    theirs = other.post("/v1/sandboxes", json={})
    assert server.wait(theirs, other)["state"] == "succeeded"
    assert theirs.json()["sandbox_id"].replace("-", "")[-16:] not in prepared
    assert folder(Box(server, resources={"memory_mib": 1024})) not in prepared
    assert folder(Box(server, resources={"memory_mib": 512})) in prepared


def test_only_those_that_were_taken_outlive_the_server(serve, airlock):
    server = serve("--warm-pool", "host=2")
    prepared = waiting(server, 2)
    box = Box(server)
    assert folder(box) in prepared
    box.sh("echo kept >file")
    server.kill()
    wait_until(lambda: len(airlock.pids("airlock-keeper")) == 1, "the pool to end")
    server.start()
    assert box.sh("cat file").strip() == "kept"
    for verb in "suspend", "wake":
        assert server.wait(server.api.post(f"{box.path}:{verb}"))["state"] == "succeeded"
    assert box.sh("cat file").strip() == "kept"


def test_a_create_succeeds_though_its_pooled_keeper_dies(serve, airlock):
    server = serve("--warm-pool", "host=1")
    prepared = waiting(server, 1)
    (keeper,) = airlock.pids("airlock-keeper")
    os.kill(keeper, signal.SIGSTOP)
    accepted = server.api.post("/v1/sandboxes", json={})
    assert accepted.json()["sandbox_id"].replace("-", "")[-16:] in prepared
    os.kill(keeper, signal.SIGKILL)
    assert server.wait(accepted)["state"] == "succeeded"


def test_a_pool_that_cannot_be_filled_says_why(serve):
    server = serve("--warm-pool", "absent=1")
    wait_until(lambda: server.log("pool_not_filled"))
    assert "absent" in server.log("pool_not_filled")[0]["error"]


@pytest.mark.parametrize("pool", ["host", "=1", "host=x", "host=257", "host=1:", "host=1:a/b"])
def test_a_malformed_pool_is_refused(airlock, pool):
    result = airlock.cli("serve", "--listen", "127.0.0.1:0", "--warm-pool", pool)
    assert result.returncode != 0 and "--warm-pool" in result.stderr


@pytest.mark.timeout(600 * SLOW)
def test_a_pool_follows_its_templates_name(request):
    with lab_for(request, "namespace") as lab:
        server = Server(lab, "--warm-pool", f"{runtimes.TEMPLATE}=1")
        stale = waiting(server, 1)
        recipe = lab.write("Dockerfile", f"FROM {runtimes.TEMPLATE}\nENV EDITION=second\n")
        lab.cli("template", "build", runtimes.TEMPLATE, recipe.parent, check=True)
        box = Box(server, template=runtimes.TEMPLATE)
        assert folder(box) not in stale and box.sh("echo $EDITION").strip() == "second"
        fresh = waiting(server, 2) - stale - {folder(box)}
        assert folder(Box(server, template=runtimes.TEMPLATE)) in fresh
        server.close()


@pytest.mark.vm
@pytest.mark.timeout(600 * SLOW)
def test_pooled_machines_have_their_own_random_numbers(request):
    with lab_for(request, "qemu") as lab:
        server = Server(lab, "--warm-pool", f"{runtimes.TEMPLATE}=2")
        prepared = waiting(server, 2)
        boxes = [Box(server, template=runtimes.TEMPLATE) for _ in prepared]
        assert set(map(folder, boxes)) == prepared
        assert len({box.sh("head -c16 /dev/urandom | sha256sum") for box in boxes}) == 2
        server.close()
