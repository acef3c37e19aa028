"""Tasks in images, and in a virtual machine."""

import contextlib
import json

import pytest

from support import machine, tasks, templates
from support.tasks import Application

ECHO = {"action": "echo"}


def test_an_image_needs_only_its_interpreter(airlock, small_template, app):
    root = templates.busybox_root(airlock.work_path("root"))
    airlock.cli("template", "import", "busybox", root, check=True)
    fields = {"args": ECHO, "template": small_template}
    assert tasks.output(app.api, "output = host_request(args)", **fields) == ECHO

    fields = {"args": ECHO, "template": "busybox", "language": "shell"}
    code = 'f() { output=$(host_request "$1"); }'
    assert json.loads(tasks.output(app.api, code, entrypoint="f", **fields)) == ECHO
    failed = tasks.run(app.api, 'true\nhost_request \'{"action": "other"}\'', **fields)
    assert failed["exit_code"] == 1 and "403" in failed["stderr"]

    response = tasks.post(app.api, "output = 1", template="busybox", language="javascript")
    assert response.status_code == 412
    assert "the template has no node" in response.json()["message"]


def test_a_keys_template_and_policy_serve_a_bare_request(origins, small_template, serve):
    origins.https("api.example.com")
    server = serve()
    key = server.new_key("bare", "--template", small_template, "--allow", "api.example.com")
    code = "curl -s https://api.example.com; readlink /bin/ls"
    api = server.client(key)
    assert tasks.output(api, code, language="shell").startswith("ok/")
    assert tasks.post(api, "1", template="host").status_code == 403
    wide = {"egress": {"default_action": "allow"}}
    assert tasks.post(api, "1", network_policy=wide).status_code == 403


@pytest.mark.vm
@pytest.mark.usefixtures("kernel")
def test_a_task_in_a_virtual_machine_has_host_actions(airlock, small_template, serve):
    machine.need("qemu-system-x86_64")
    server = serve("--emulate")
    code = "import os; print(os.uname().release); output = host_request(args)"
    with contextlib.closing(Application(airlock, server, "echo")) as app:
        fields = {"template": small_template, "runtime": "qemu", "timeout": 120}
        result = tasks.run(app.api, code, args=ECHO, **fields)
    assert result["output"] == ECHO and "cloud" in result["stdout"]
    assert not tasks.sandboxes(server.api)
