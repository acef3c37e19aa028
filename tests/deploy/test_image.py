"""The OCI image under runc, confined as `airlock doctor --container` says."""

import json
import os
import shlex
import signal
from pathlib import Path

import pytest

from support import PATIENCE, machine, wait_until
from support.served import Served

pytestmark = [pytest.mark.deploy, pytest.mark.as_root, pytest.mark.timeout(900)]


def apply_flag(container, profile, flag, value):
    """What Docker makes of it. One that is new here must be added, and so tested."""
    match [flag, *value.split("=")]:
        case ["--user", ids]:
            container.process["user"] = dict(
                zip(["uid", "gid"], map(int, ids.split(":")), strict=True)
            )
        case ["--cap-drop", "ALL"]:
            container.set_capabilities([])
        case ["--security-opt", "no-new-privileges"]:
            container.process["noNewPrivileges"] = True
        case ["--security-opt", "seccomp", _]:
            container.linux["seccomp"] = profile
        case ["--security-opt", "systempaths", "unconfined"]:
            container.unmask()
        case ["--security-opt", "apparmor", "unconfined"]:
            container.process.pop("apparmorProfile", None)
        case ["--volume", volume]:
            (container.folder / "volume").mkdir()
            os.chown(container.folder / "volume", 1000, 1000)
            container.mount(container.folder / "volume", volume.partition(":")[2])
        case _:
            pytest.fail(f"unknown: {flag} {value}")


@pytest.fixture
def confined(new_container):
    container = new_container()
    container.spec["mounts"].append({"destination": "/tmp", "type": "tmpfs", "source": "tmpfs"})
    advice = container.run("airlock", "doctor", "--container").stdout
    profile = json.loads(container.run("airlock", "doctor", "--seccomp").stdout)
    words = shlex.split(advice.replace("\\\n", ""), comments=True)
    flags = words[words.index("docker") + 2 : words.index("IMAGE")]
    for flag, value in zip(flags[::2], flags[1::2], strict=True):
        apply_flag(container, profile, flag, value)
    return container


def test_the_entry_point_serves_and_stops_in_good_order(confined):
    server = Served("http://127.0.0.1:8080", confined.start())
    server.use(confined.exec("airlock", "key", "create", "test"))
    sandbox = server.create()
    assert server.run(sandbox, "python3", "-c", "print(6 * 7)").stdout == "42\n"
    assert server.wait(server.api.delete(f"/v1/sandboxes/{sandbox}"))["state"] == "succeeded"

    def zombies():
        return [p for p in machine.descendants(server.process.pid) if p.state == "Z"]

    wait_until(lambda: not zombies(), "the first process to reap")
    server.process.send_signal(signal.SIGTERM)
    assert server.process.wait(PATIENCE) == 0


def test_the_main_job_runs(confined):
    confined.mount(machine.CHECKOUT / "examples/demo", "/mnt", "ro")
    output = confined.run("python3", "/mnt/demo.py", "/usr/bin/airlock").stdout
    assert "The sandbox used the token, and never held it." in output


def test_a_template_runs_and_keeps_its_files(confined):
    confined.mount(machine.need("busybox"), "/etc/busybox", "ro")
    script = """
        mkdir -p /tmp/root/bin && cp /etc/busybox /tmp/root/bin/sh
        airlock template import small /tmp/root
        airlock run --template small --name kept -- sh -c 'echo written > ~/file'
        airlock run --template small --name kept -- sh -c 'read line < ~/file; echo $line'
    """
    assert confined.run("sh", "-ec", script).stdout.endswith("written\n")


def test_vsock_is_refused(confined):
    code = "import socket; socket.socket(socket.AF_VSOCK)"
    assert "Function not implemented" in confined.run("python3", "-c", code, check=False).stdout


def test_a_covered_proc_is_refused_with_the_remedy(confined, image_spec):
    confined.linux["maskedPaths"] = image_spec["linux"]["maskedPaths"]
    done = confined.run("airlock", "run", "--", "true", check=False)
    assert done.returncode == 125
    assert "airlock doctor --container" in done.stdout


def test_the_profile_grants_no_privileged_call_that_is_not_needed(confined):
    confined.mount(machine.need("busybox"), "/etc/busybox", "ro")
    script = """
        export AIRLOCK_HOME=$(mktemp -dp /var/lib/airlock)
        mkdir -p /tmp/root/bin && cp /etc/busybox /tmp/root/bin/sh
        airlock template import small /tmp/root
        airlock run --mount /var/lib/airlock:/mnt -- true  # with the state folder hidden
        airlock run --template small -- sh -c :
        mkdir /tmp/work
        airlock run --workspace /tmp/work -- touch made
        test -e /tmp/work/made
    """
    confined.run("sh", "-ec", script)
    granted = confined.linux["seccomp"]["syscalls"][0]
    calls, idle = granted["names"], []
    for call in calls:
        granted["names"] = [other for other in calls if other != call]
        if confined.run("sh", "-ec", script, check=False).returncode == 0:
            idle.append(call)
    assert idle == []


def test_the_image_has_no_set_id_program(image_spec):
    root = Path(image_spec["root"]["path"])
    assert [p for p in (root / "usr/bin").iterdir() if p.lstat().st_mode & 0o6000] == []
