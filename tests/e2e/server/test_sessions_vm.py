"""A sample of the routes that reach into a sandbox, in one emulated microVM."""

import json
import os

import pytest

from support import runtimes
from support.server import Server
from support.sessions import MIB, Box, b64, bearer, messages, output, until


@pytest.mark.vm
def test_a_microvm_serves_commands_files_and_ports(stage, resolver, python_root, prepared_kernel):
    with runtimes.lab(stage, os.geteuid(), resolver) as lab:
        try:
            lab.use("qemu", python_root, lambda: prepared_kernel)
            server = Server(lab)
            box = Box(server)
            assert server.api.get(box.path).json()["runtime"] == "qemu"
            for check in (files, terminal, port):
                check(box)
            server.close()
        finally:
            lab.finish()


def files(box):
    data, url = os.urandom(2 * MIB), f"{box.path}/files?path=a/b"
    box.files("changes_enable")
    with box.follow(box.session("file-watch-sessions", path="~", recursive=True)) as events:
        next(events)
        assert box.api.put(url, content=data).json() == {"bytes_written": len(data)}
        assert until(events, "file_event")[-1]["path"] == "/home/user/a"
    assert box.api.get(url).content == data
    assert [f["path"] for f in box.files("modified")["files"]] == ["/home/user/a/b", "/home/user/a"]

    assert box.post("files:write", path="/opt/changed", data_base64="").status_code == 403
    box.files("write", path="/opt/changed", data_base64=b64("new"), user="root")
    box.files("rename", old_path="/opt", new_path="/moved", user="root")
    assert box.sh("cat /moved/changed /moved/kept; [ ! -e /opt ]") == "newfrom the template\n"
    assert box.get("stats")["memory_current"] > 0


def terminal(box):
    session = box.session("terminal-sessions", size={"cols": 90, "rows": 20})
    with box.attach(session) as ws:
        ws.send(b"stty size\n")
        until(messages(ws), b"20 90")
        ws.send(json.dumps({"type": "close"}))
    box.server.kill()
    box.server.start()
    with box.attach(session) as ws:
        ws.send(b"exit 5\n")
        events = list(messages(ws))
    assert b"20 90" in output(events)
    assert events[-2]["exit_code"] == 5


def port(box):
    box.background("""
        import socket
        listener = socket.create_server(("127.0.0.1", 8000))
        print("ready")
        peer, _ = listener.accept()
        peer.sendall(b"HTTP/1.1 200 OK\\r\\n\\r\\n" + peer.recv(9999).split(b"\\r")[0])
    """)
    session = box.session("port-sessions", port=8000, protocol="http")
    response = box.plane.get(f"/v1/sessions/{session['id']}/proxy/x", headers=bearer(session))
    assert response.text == "GET /x HTTP/1.1"
