"""E2B's REST API: the life of a sandbox, its options, and `airlock e2b env`."""

import json
import os
import ssl
import uuid
from pathlib import Path

import httpx
import pytest

from support import PATIENCE, machine, runtimes, templates, wait_until
from support.fixtures_e2b import E2B, read_exports
from support.server import Server

SCRIPTS = Path(__file__).parent / "scripts"


def test_python(e2b, sdk):
    e2b.python(sdk, SCRIPTS / "sandboxes.py", "files", "Sandbox", "AsyncSandbox")


def test_javascript(e2b):
    e2b.javascript(SCRIPTS / "sandboxes.mjs")


@pytest.mark.vm
def test_a_microvm_keeps_its_processes_in_a_snapshot(stage, resolver, prepared_kernel):
    root = templates.busybox_root(stage.folder / "e2b-root")
    templates.add_programs(root, "/bin/bash")
    with runtimes.lab(stage, os.geteuid(), resolver) as lab:
        try:
            lab.use("qemu", root, lambda: prepared_kernel)
            server = Server(lab, "--template-alias", f"base={runtimes.TEMPLATE}")
            E2B(server).python(
                "old", SCRIPTS / "sandboxes.py", "memory", "Sandbox", timeout=10 * PATIENCE
            )
            server.close()
        finally:
            lab.finish()


def test_a_snapshot_keeps_its_variables(e2b):
    box = e2b.create(envVars={"A": "old", "B": "old"})
    snapshot = e2b.api.post(f"/sandboxes/{box['sandboxID']}/snapshots").json()["snapshotID"]
    name = e2b.create(templateID=snapshot, envVars={"B": "new"})["sandboxID"]
    seen = e2b.server.run(f"sbx_{uuid.UUID(name)}", "sh", "-c", "echo $A $B $E2B_SANDBOX_ID")
    assert seen.stdout.split() == ["old", "new", name]


def test_a_pause_saves_the_files(e2b):
    name = e2b.create()["sandboxID"]
    assert e2b.api.post(f"/sandboxes/{name}/pause").status_code == 204
    assert e2b.api.post(f"/sandboxes/{name}/connect").status_code == 201
    assert (
        len(e2b.server.api.get(f"/v1/sandboxes/sbx_{uuid.UUID(name)}/snapshots").json()["data"])
        == 1
    )
    assert e2b.api.get("/snapshots").json() == []


def test_a_timeout_kills_or_pauses_and_traffic_wakes_only_if_asked(e2b):
    killed, paused, waking = boxes = (
        e2b.create(),
        e2b.create(autoPause=True),
        e2b.create(autoPause=True, autoResume={"enabled": True}),
    )

    def state(box):
        return e2b.api.get(f"/sandboxes/{box['sandboxID']}").json().get("state")

    for box in boxes:
        response = e2b.api.post(f"/sandboxes/{box['sandboxID']}/timeout", json={"timeout": 0})
        assert response.status_code == 204
    wait_until(lambda: list(map(state, boxes)) == [None, "paused", "paused"], "the timeouts")
    calls = [e2b.envd(box).post("/process.Process/List", json={}) for box in boxes]
    assert [call.status_code for call in calls] == [502, 502, 200]
    assert {call.json()["message"] for call in calls[:2]} == {"The sandbox was not found"}
    assert list(map(state, (killed, paused, waking))) == [None, "paused", "running"]

    connect = f"/v2/sandboxes/{paused['sandboxID']}/connect"
    assert [e2b.api.post(connect).status_code for _ in range(2)] == [201, 200]


def test_what_cannot_be_honoured_is_refused(e2b):
    for body, cause in [
        ({"pausedRetentionSeconds": 3600}, "pausedRetentionSeconds"),
        ({"iam": {"tokens": {"aws": {"audience": "x"}}}}, "iam.tokens"),
        ({"network": {"egressProxy": {"address": "proxy.test:1080"}}}, "network.egressProxy"),
        ({"network": {"httpsPorts": [8443]}}, "network.httpsPorts"),
        ({"network": {"dnsServers": ["192.0.2.53"]}}, "network.dnsServers"),
        ({"network": {"exposeLocalhostPorts": False}}, "exposeLocalhostPorts"),
        ({"network": {"maskRequestHost": "a\r\nb: c"}}, "maskRequestHost"),
        ({"autoPauseMemory": False, "autoResume": {"enabled": True}}, "autoResume"),
        ({"metadata": {"n": 1}}, "metadata"),
        ({"timeout": -1}, "timeout"),
        ({"templateID": None}, "templateID"),
    ]:
        response = e2b.api.post("/sandboxes", json={"templateID": "base"} | body)
        assert response.status_code == response.json()["code"] == 400, body
        assert cause in response.json()["message"]
    assert e2b.api.get("/v2/sandboxes").json() == []

    one = "/sandboxes/" + e2b.create(iam={}, network={"httpsPorts": []}, mcp=None)["sandboxID"]
    for path, body, cause in [
        ("snapshots", {"memory": True}, "saves files but not memory"),
        ("connect", {"memoryMB": 777}, "cannot resize"),
        ("fork", {"count": 101}, "count"),
    ]:
        response = e2b.api.post(f"{one}/{path}", json=body)
        assert response.status_code == 400
        assert cause in response.json()["message"]
    for query in ("state=gone", "order=up", "startedAfter=today", "nextToken=x", "metadata=a"):
        assert e2b.api.get(f"/v2/sandboxes?{query}").json()["code"] == 400
    assert e2b.api.get("/teams").json()["code"] == 404


def test_a_create_is_made_once_and_outlives_the_server(e2b):
    def create():
        headers = {"idempotency-key": "once"}
        return e2b.api.post("/v2/sandboxes", json={"templateID": "base"}, headers=headers).json()

    box = create()
    e2b.server.kill()
    e2b.server.start()
    assert create() == box
    assert len(e2b.api.get("/v2/sandboxes").json()) == 1
    assert e2b.envd(box).post("/process.Process/List", json={}).status_code == 200

    logs = e2b.api.get(f"/sandboxes/{box['sandboxID']}/logs").json()
    assert json.loads(logs["logs"][0]["line"]) == logs["logEntries"][0]
    assert "in the namespace runtime" in logs["logEntries"][0]["message"]
    newer = f"/v2/sandboxes/{box['sandboxID']}/logs"
    assert e2b.api.get(f"{newer}?direction=backward").json()["logs"] == logs["logEntries"][::-1]
    assert e2b.api.get(f"{newer}?search=nowhere").json() == {"logs": []}


def test_env_finds_the_server_and_makes_one_key(server, airlock, ca):
    machine.need_own_network()  # it looks a name up
    theirs = {"SSL_CERT_FILE": str(ca.path)}
    first = read_exports(airlock.cli("e2b", "env", env=theirs, check=True).stdout)
    port = server.url.rpartition(":")[2]
    assert first["E2B_API_URL"] == first["E2B_SANDBOX_URL"]
    assert first["E2B_API_URL"].endswith(f":{port}")
    assert first["E2B_DOMAIN"] == f"sandbox.localhost:{port}"
    roots = Path(first["SSL_CERT_FILE"]).read_text()
    assert read_exports(airlock.cli("e2b", "env", env=first, check=True).stdout) == first
    assert Path(first["SSL_CERT_FILE"]).read_text() == roots
    assert ca.path.read_text() in roots
    assert "PRIVATE" not in roots

    # The one port takes TLS too, with a certificate that can vouch for nothing else.
    context = ssl.create_default_context(cafile=first["SSL_CERT_FILE"])
    assert context.cert_store_stats() == {"x509": 2, "x509_ca": 1, "crl": 0}
    with httpx.Client(verify=context, trust_env=False, timeout=PATIENCE) as client:
        headers = {"x-api-key": first["E2B_API_KEY"]}
        assert client.get(f"https://127.0.0.1:{port}/sandboxes", headers=headers).json() == []

    assert "--url" in airlock.cli("e2b", "env", "--url", "example.com").stderr
