"""E2B's template builds, tags and aliases."""

import contextlib
import os
import random
import socket
import uuid

import httpx
import pytest

from support import PATIENCE, canary, machine, templates, wait_until
from support.image_registry import PASSWORD, USER, Image, Registry
from support.messages import Response

pytestmark = pytest.mark.as_root


@pytest.fixture(scope="session")
def bash_root(stage):
    """With no accounts, as an image may be."""
    root = templates.busybox_root(stage.folder / "bash-root")
    templates.add_programs(root, machine.need("bash", "/usr/bin"))
    return root


@pytest.fixture
def start(airlock, bash_root, serve_e2b):
    airlock.cli("template", "import", "shell", bash_root, check=True)
    return lambda *options: serve_e2b(*options, base="shell")


def request(api, name="app", **body):
    response = api.post("/v3/templates", json={"name": name} | body)
    assert response.status_code == 202, response.text
    return "/templates/{templateID}/builds/{buildID}".format(**response.json())


def begin(api, *commands, name="app", **plan):
    path = request(api, name)
    steps = [{"type": "RUN", "args": [command]} for command in commands]
    response = api.post(f"/v2{path}", json={"fromTemplate": "base", "steps": steps} | plan)
    assert response.status_code == 202, response.text
    return path


def outcome(api, path):
    def ended():
        status = api.get(f"{path}/status").json()
        return status["status"] != "building" and status

    return wait_until(ended, "the build")


def test_python(start, airlock, sdk):
    airlock.write(airlock.mkdir("src") / "a b$c.txt", "copied\n")
    airlock.write("tool.sh", "#!/bin/sh\necho tool\n")
    script = """
        import sys
        from e2b import Sandbox, Template, wait_for_file

        template = (
            Template(file_context_path=sys.argv[1]).from_base_image()
            .copy("src/*.txt", "data")
            .copy("tool.sh", "/opt/bin/tool", user="root", mode=0o755)
            .set_envs({"PATH": "/opt/bin:$PATH", "TEXT": "it's \\"so\\""})
            .run_cmd("tool >ran; whoami >>ran")
            .run_cmd("whoami >/ran", user="root")
            .set_workdir("/app")
            .set_start_cmd("sleep 0.3; echo $$ >/tmp/up; exec sleep 999", wait_for_file("/tmp/up"))
        )
        lines = []
        info = Template.build(template, "app", tags=["default", "v1"], memory_mb=256,
                              on_build_logs=lambda entry: lines.append(entry.message))
        assert any("RUN tool" in line for line in lines), lines

        box = Sandbox.create(f"app:{info.build_id}")
        seen = box.commands.run(
            'kill -0 $(cat /tmp/up) && cat ~/data/* ~/ran /ran; echo "$PWD $TEXT"; '
            'stat -c "%U %a" /opt/bin/tool /app'
        ).stdout
        wanted = 'copied\\ntool\\nuser\\nroot\\n/app it\\'s "so"\\nroot 755\\nuser 755\\n'
        assert seen == wanted, seen
        assert box.get_info().memory_mb == 256

        assert Template.exists("app") and Template.exists("base") and not Template.exists("none")
        assert Template.assign_tags("app:v1", "stable").build_id == info.build_id
        Template.remove_tags("app", ["v1", "default"])
        assert [tag.tag for tag in Template.get_tags(info.template_id)] == ["stable"]
    """
    start().python(sdk, script, airlock.work)


def test_javascript(start, airlock):
    large = random.randbytes(5 << 20)
    airlock.write("large", large)
    script = """
        import assert from "node:assert/strict";
        import { readFileSync } from "node:fs";
        import { Sandbox, Template } from "e2b";

        const files = { fileContextPath: process.argv[2] };
        const template = Template(files).fromBaseImage().setUser("app").copy("large", ".");
        await Template.build(template, "app");
        const box = await Sandbox.create("app:default");
        assert.equal((await box.commands.run("whoami")).stdout, "app\\n");
        const copy = await box.files.read("/home/app/large", { format: "bytes" });
        assert(readFileSync(process.argv[2] + "/large").equals(copy));

        const failing = Template().fromTemplate("app").runCmd("exit 7");
        await assert.rejects(Template.build(failing, "next"), /'exit 7'.*status 7/);
        assert(!(await Template.exists("next")));
    """
    start().javascript(script, airlock.work)


def test_a_build_outlives_the_server_and_is_cached(start, origins):
    gate = origins.http("gate.example.com")
    e2b = start()
    wait = "echo begun; until wget -qO- http://gate.example.com/ | grep -q open; do sleep 0.1; done"
    path = begin(e2b.api, wait)
    wait_until(lambda: gate.requests)
    assert e2b.api.post(f"/v2{path}", json={"fromTemplate": "base"}).status_code == 409
    e2b.server.kill()
    e2b.server.start()
    assert e2b.api.get(f"{path}/status").json()["status"] == "building"
    gate.handler = lambda _: Response("open")
    logs = outcome(e2b.api, path)["logs"]
    assert "  begun" in logs
    page = e2b.api.get(f"{path}/status", params={"logsOffset": 1, "limit": 2}).json()
    assert (page["status"], page["logs"]) == ("ready", logs[1:3])

    assert "  begun" not in outcome(e2b.api, begin(e2b.api, wait))["logs"]
    assert "  begun" in outcome(e2b.api, begin(e2b.api, wait, force=True))["logs"]


def test_a_fork_without_memory_runs_the_start_command(start):
    e2b = start()
    commands = {
        "startCmd": "[ ! -e ~/broken ] || exit 3; echo up >>~/starts; echo $E2B_SANDBOX_ID >~/id",
        "readyCmd": 'grep -qx "$E2B_SANDBOX_ID" ~/id',
    }
    assert outcome(e2b.api, begin(e2b.api, **commands))["status"] == "ready"
    name = e2b.create(templateID="app")["sandboxID"]

    def run(name, command):
        return e2b.server.run(f"sbx_{uuid.UUID(name)}", "sh", "-c", command).stdout

    def fork():
        return e2b.api.post(f"/sandboxes/{name}/fork", json={"count": 2, "timeout": 300}).json()

    assert [run(f["sandbox"]["sandboxID"], "cat ~/starts") for f in fork()] == ["up\nup\n"] * 2
    run(name, "touch ~/broken")
    assert ["status 3" in f["error"]["message"] for f in fork()] == [True, True]
    snapshot = e2b.api.post(f"/sandboxes/{name}/snapshots").json()["snapshotID"]
    assert "status 3" in e2b.api.post("/v2/sandboxes", json={"templateID": snapshot}).text
    wait_until(lambda: len(e2b.api.get("/v2/sandboxes").json()) == 3, "the failures to go")


def test_failures_name_their_step(start):
    api = start().api
    copy = {"type": "COPY", "args": ["a", "b"], "filesHash": "ab"}
    for plan, step, words in (
        ({"steps": [{"type": "ENV", "args": ["A", "1"]}, copy]}, "2", "not been uploaded"),
        ({"startCmd": "exit 3", "readyCmd": "false"}, "finalize", "did not become ready"),
    ):
        reason = outcome(api, begin(api, **plan))["reason"]
        assert (reason["step"], words in reason["message"]) == (step, True), reason
    assert api.get("/templates/aliases/app").status_code == 404
    slow = "echo >>~/tries; [ $(wc -l <~/tries) -gt 40 ] || nosuch"
    logs = outcome(api, begin(api, name="slow", readyCmd=slow))["logs"]
    assert sum("nosuch: command not found" in line for line in logs) == 1

    for body in {"name": "a/b"}, {"name": "host"}, {"name": "a", "tags": ["b/c"]}, {}:
        assert api.post("/v3/templates", json=body).status_code == 400, body
    larger = api.post("/v3/templates", json={"name": "a", "minFreeDiskMb": 4096})
    assert "does not support minFreeDiskMb" in larger.json()["message"]
    path = request(api)
    for plan in (
        {"network": {"denyOut": ["0.0.0.0/0"]}},
        {"steps": [{"type": "RUN", "args": ["a"], "timeout": 1}]},
        {"steps": [{"type": "MOUNT", "args": ["a"]}]},
        {"steps": [{"type": "ENV", "args": ["A", "1", "B"]}]},
        {"steps": [copy | {"filesHash": "../request-1"}]},
        {"fromImage": "other"},
        {"fromTemplate": "host"},
        {"fromImageRegistry": {"type": "aws"}},
    ):
        assert api.post(f"/v2{path}", json={"fromTemplate": "base"} | plan).status_code == 400, plan
    assert api.get(f"{path}/status").json()["status"] == "waiting"


def test_tenants_keys_and_uploads_keep_their_bounds(start, airlock, origins):
    origin = origins.http("index.example.com")
    e2b = start()

    def client(name, *options):
        return e2b.client({"x-api-key": e2b.server.new_key(name, *options)})

    offer = e2b.api.get("/templates/app/files/ab").json()
    anyone, stranger = e2b.client({}), client("stranger", "--tenant", "other")
    for old, new in ("/default/", "/other/"), ("/ab?", "/ac?"), ("expires=", "expires=1"):
        assert anyone.put(offer["url"].replace(old, new), content=b"x").status_code == 403
    assert anyone.put(offer["url"], content=b"x").status_code == 200
    assert (offer["present"], e2b.api.get("/templates/app/files/ab").json()["present"]) == (
        False,
        True,
    )
    assert not stranger.get("/templates/app/files/ab").json()["present"]

    os.utime(airlock.home / "builds/default/uploads/ab", (0, 0))
    path = request(e2b.api)
    assert not e2b.api.get("/templates/app/files/ab").json()["present"]
    assert stranger.get(f"{path}/status").status_code == 404

    # Another tenant builds on what the operator lends, and on nothing else of the operator's.
    assert outcome(stranger, begin(stranger))["status"] == "ready"
    assert (
        stranger.post(f"/v2{request(stranger)}", json={"fromTemplate": "shell"}).status_code == 404
    )
    assert [t["templateID"] for t in stranger.get("/templates").json()] == ["app"]
    assert stranger.delete("/templates/app").status_code == 204

    held = client("held", "--template", "shell")
    assert held.post("/v3/templates", json={"name": "shell"}).status_code == 403
    assert held.post("/templates/tags", json={"target": "shell", "tags": ["a"]}).status_code == 403

    narrow = client("narrow", "--allow", "other.example.com")
    assert outcome(narrow, begin(narrow, "wget -O- http://index.example.com/"))["status"] == "error"
    assert not origin.requests


def test_uploads_under_way_count_as_the_tenants(start):
    api = start().api
    url = httpx.URL(api.get("/templates/app/files/ab").json()["url"])
    head = b"PUT %s HTTP/1.1\r\nhost: localhost\r\ncontent-length: 999999999\r\n" % url.raw_path
    with contextlib.ExitStack() as stack:
        statuses = set()
        for _ in range(32):
            upload = stack.enter_context(socket.create_connection((url.host, url.port), PATIENCE))
            upload.sendall(head + b"expect: 100-continue\r\n\r\n")
            statuses.add(upload.recv(4096).split()[1])
        assert statuses == {b"100", b"429"}


def test_a_private_image(start, airlock, origins, ca, tmp_path):
    registry = origins.enter_context(Registry(tmp_path, ca, "basic"))
    image = Image()
    image.manifest({"etc/passwd": b"root:x:0:0::/:\nuser:x:1000:1000::/:\n"})
    plan = {"fromTemplate": None, "fromImage": registry.push("app", "v1", image)}

    def build(e2b, password, *terms):
        api = e2b.client({"x-api-key": e2b.server.new_key("builder", *terms)})
        login = {"type": "registry", "username": USER, "password": password}
        return outcome(api, begin(api, fromImageRegistry=login, **plan))

    guarded = start("--upstream-ca", ca.path)
    assert "--allow-private" in build(guarded, PASSWORD)["reason"]["message"]
    guarded.server.stop()
    e2b = start("--upstream-ca", ca.path, "--allow-private", registry.address)
    assert build(e2b, canary())["reason"]["step"] == "base"
    beyond = build(e2b, PASSWORD, "--allow", "other.example.com")
    assert "the build's policy refuses it" in beyond["reason"]["message"]
    assert build(e2b, PASSWORD, "--allow", registry.address)["status"] == "ready"
    files = [path for path in airlock.home.glob("builds/**/*") if path.is_file()]
    assert files and not any(PASSWORD.encode() in path.read_bytes() for path in files)
