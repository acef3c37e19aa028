"""What the keeper of a server's sandbox does, seen through the API."""

import contextlib
import itertools
import os
import signal
from pathlib import Path

import pytest

from support import SLOW, runtimes, wait_until
from support.lasting import Lasting, lab_for, serving
from support.origins import Origins
from support.policies import credentialed, policy
from support.scene import API
from support.server import Server
from support.sessions import MIB, Box, until


def test_a_service_has_none_of_the_guests_descriptors(server, small_template):
    path = f"/v1/sandboxes/{server.create(template=small_template, runtime='namespace')}"
    listing = server.api.post(f"{path}/files:list", json={"path": "/proc/self/fd"}).json()
    # The fourth is the folder that is being listed.
    assert [entry["name"] for entry in listing["entries"]] == ["0", "1", "2", "3"]


def test_local_commands_take_its_id_and_never_call_it_latest(server, airlock):
    sandbox = server.create()
    file = airlock.policy_file(policy())
    assert "no sandbox has run" in airlock.cli("policy", "set", "latest", file).stderr
    airlock.cli("policy", "set", sandbox, file, check=True)
    assert airlock.audit(sandbox, reason="policy 2 is in force")


def test_stats_count_what_a_memory_limit_counts(server):
    sandbox = server.create(resources={"memory_mib": 512})
    server.run(sandbox, "sh", "-c", "head -c 30000000 /dev/zero >/dev/shm/held")
    stats = server.api.get(f"/v1/sandboxes/{sandbox}/stats").json()
    # Where no cgroup can be had, there is no limit to report.
    assert stats["memory_max"] in (0, 512 << 20)
    assert stats["memory_current"] > (30_000_000 if stats["memory_max"] else 0)


def test_a_working_folder_starts_at_home_and_its_errors_name_no_option(box):
    box.sh("mkdir project")
    assert box.sh("pwd", cwd="project") == "/home/user/project\n"
    said = box.server.run(box.id, "true", cwd="/nope").stderr
    said += box.server.run(box.id, "./absent").stderr
    assert "cannot enter /nope" in said and "working folder is /home/user" in said
    assert "--" not in said


@pytest.mark.parametrize("name", ["instances", "watches"])
def test_a_sandbox_has_only_a_share_of_inotify(box, name):
    hosts = int(Path(f"/proc/sys/fs/inotify/max_user_{name}").read_text())
    assert int(box.sh(f"cat /proc/sys/user/max_inotify_{name}")) == hosts // 4


def test_uploads_wait_for_a_guest_that_is_slow(box, airlock):
    (guest,) = airlock.pids("airlock-guest")
    head = {"authorization": f"Bearer {box.server.key}", "content-length": 300_000}
    with contextlib.ExitStack() as stack:
        os.kill(guest, signal.SIGSTOP)
        try:
            uploads = []
            for _ in range(140):
                upload = box.raw(f"PUT {box.path}/files?path=/dev/null", head)
                uploads.append(stack.enter_context(upload))
                upload.sendall(bytes(300_000))
            assert box.get("processes")["data"] == []
        finally:
            os.kill(guest, signal.SIGCONT)
        assert {upload.recv(12) for upload in uploads} == {b"HTTP/1.1 200"}


def test_listings_of_long_commands_are_bounded(lean_box, airlock):
    def peak():
        status = Path(f"/proc/{keeper}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024

    box, (keeper,) = lean_box, airlock.pids("airlock-keeper")
    argv = ["sh", "-c", "exec sleep 99", "x" * 125_000, "x" * 125_000]
    sessions = [box.session("commands", command=argv) for _ in range(30)]
    for session in reversed(sessions):
        with box.follow(session) as events:
            until(events, "process_started")
    before, head = peak(), {"authorization": f"Bearer {box.server.key}"}
    with contextlib.ExitStack() as stack:
        lines = [f"GET {box.path}/{leaf}" for leaf in ["processes", "sessions"] * 10]
        calls = [stack.enter_context(box.raw(line, head)) for line in lines]
        assert {call.recv(12) for call in calls} == {b"HTTP/1.1 200"}
    assert peak() - before < 20 * MIB

    pages = [box.get("processes")]
    while cursor := pages[-1]["next_cursor"]:
        pages.append(box.get("processes", cursor=cursor))
    assert [len(page["data"]) for page in pages] == [5] * 6
    listed = [process["process_id"] for page in pages for process in page["data"]]
    assert listed == sorted(session["process_id"] for session in sessions)


@pytest.mark.vm
def test_a_microvm_that_hangs_fails_and_ends_its_streams(
    stage, resolver, python_root, prepared_kernel
):
    with runtimes.lab(stage, os.geteuid(), resolver) as lab:
        try:
            lab.use("qemu", python_root, lambda: prepared_kernel)
            lab.env["AIRLOCK_BOOT_TIMEOUT"] = f"{24 * SLOW}s"
            box = Box(Server(lab))
            with box.follow(box.command("echo ready; sleep 999")) as events:
                until(events, b"ready")
                (vmm,) = lab.pids("qemu-system-x86_64")
                os.kill(vmm, signal.SIGSTOP)
                assert until(events, "closed")[-1]["reason"] == "error"
            wait_until(lambda: box.api.get(box.path).json()["state"] == "failed")
            assert "has hung" in box.api.get(box.path).text
            assert not lab.pids("qemu-system-x86_64") and not lab.live()
            box.server.close()
        finally:
            lab.finish()


@pytest.mark.vm
def test_a_microvms_keeper_freezes_saves_and_restores(request, stage):
    """The cases of unit/sandbox/lasting.c, which by itself has no template or kernel."""
    settings = {"runtime": "qemu", "emulate": "on", "template": runtimes.TEMPLATE, "memory": "128M"}
    argv = [stage.add("tests/unit/sandbox_lasting"), *itertools.chain(*settings.items())]
    with lab_for(request, "qemu") as lab:
        assert lab.spawn(argv).wait(300 * SLOW) == 0


# Looks the host up and reads its roots once, then makes a request for each line in a pipe.
LONG_LIVED_CLIENT = f"""
    import os, socket, ssl
    address, roots = socket.gethostbyname("{API}"), ssl.create_default_context()
    os.mkfifo("ask"), os.mkfifo("answer")
    print("ready")
    while open("ask").read():
        with open("answer", "w") as answer:
            plain = socket.create_connection((address, 443))
            tls = roots.wrap_socket(plain, server_hostname="{API}")
            tls.sendall(b"GET / HTTP/1.1\\r\\nHost: {API}\\r\\n\\r\\n")
            answer.write(tls.makefile().readline())
"""


@pytest.mark.vm
def test_a_restored_process_can_use_the_address_and_roots_that_it_remembers(request, ca):
    with lab_for(request, "qemu") as lab, Origins(lab, ca) as origins:
        origin, token = origins.https(API), lab.secret("token")
        with serving(lab) as server:
            box = Lasting(server, network_policy=credentialed(API))
            box.background(LONG_LIVED_CLIENT)
            (fork,) = box.fork(1)
            box.delete()
            assert " 200 " in fork.sh("echo >ask; cat answer")
            fork.do("suspend", "suspended")
            fork.do("wake", "running")
            assert " 200 " in fork.sh("echo >ask; cat answer")
        assert [r.headers.get("authorization") for r in origin.requests] == [f"Bearer {token}"] * 2


def test_an_audit_log_is_pinned_until_its_sandbox_is_deleted(box, airlock):
    def marks():
        return {path.name for path in airlock.home.glob("ended/*/*") if path.is_symlink()}

    box.server.wait(box.api.post(f"{box.path}:kill"))
    assert marks() == {"started", "tenant", "pinned"} and box.get("audit")["data"]
    box.server.wait(box.api.delete(box.path))
    assert marks() == {"started", "tenant"}
