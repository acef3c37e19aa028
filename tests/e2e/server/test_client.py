"""airlock sandbox, against a real server."""

import contextlib
import http.server
import json
import os
import select
import signal
import ssl
import stat
import subprocess
import threading

import pytest

from support import PATIENCE, canary, wait_until
from support.sessions import Box, messages
from support.terminal import Terminal

SOME_ID = "sbx_00000000-0000-7000-8000-000000000000"


def point_at(airlock, server):
    airlock.env |= {"AIRLOCK_URL": server.url, "AIRLOCK_API_KEY": server.key}


@pytest.fixture
def client(airlock, server):
    point_at(airlock, server)
    return lambda *args, **keywords: airlock.cli("sandbox", *args, **keywords)


@pytest.fixture
def box(client):
    """The id of a sandbox whose name is box."""
    return client("create", "--name", "box", check=True).stdout.strip()


@pytest.fixture
def sh(client, box):
    return lambda script, *options, **keywords: client(
        "exec", box, *options, "--", "sh", "-c", script, **keywords
    )


def test_a_sandbox_is_created_listed_and_removed(client, server, airlock):
    options = ["--name=a\x1b[2J", "-eK=v", "--metadata=job=7", "--allow=api.example.com", "--json"]
    made = json.loads(client("create", *options, check=True).stdout)
    assert (made["state"], made["metadata"]) == ("running", {"job": "7"})
    assert "api.example.com" in server.api.get(f"/v1/sandboxes/{made['id']}/network-policy").text
    assert client("exec", made["id"][-6:], "--", "printenv", "K").stdout == "v\n"
    assert made["id"] in airlock.cli("ps").stdout and airlock.audit(made["id"])

    assert json.loads(client("list", "--json").stdout)[0]["id"] == made["id"]
    _, row = client("list").stdout.splitlines()
    assert row.split()[:2] == [made["id"], "running"] and "\x1b" not in row
    removed = client("rm", "nothing", made["id"])
    assert removed.returncode == 1 and 'no sandbox "nothing"' in removed.stderr
    assert client("list", "--json").stdout == "[]\n"


def test_a_failed_create_says_why_and_leaves_nothing(client):
    result = client("create", "--with", "github")
    assert (result.returncode, result.stdout) == (1, "") and "github" in result.stderr
    assert client("list", "--json").stdout == "[]\n"


def test_a_name_that_two_share_is_refused(client, box):
    client("create", "--name", "box", check=True)
    assert "could be 2 sandboxes" in client("rm", "box").stderr
    assert box in client("list").stdout


def test_exec_passes_streams_and_status(client, sh):
    data = os.urandom(3_000_000)
    result = sh("cat; echo $K $PWD >&2; exit 7", "-eK=v", "--workdir=/tmp", input=data, text=False)
    assert (result.returncode, result.stderr) == (7, b"v /tmp\n") and result.stdout == data
    assert sh("cat", "-n", input="unread").stdout == ""
    assert sh("sleep 99", "--timeout", "100ms").returncode == 124
    missing = client("exec", "box", "--", "no-such-program")
    assert missing.returncode == 127 and "no-such-program" in missing.stderr
    assert client("exec", SOME_ID, "--", "true").returncode == 125
    events = [json.loads(line) for line in sh("echo hi", "--json").stdout.splitlines()]
    assert [e["type"] for e in events] == ["process_started", "stdout", "process_exited"]


def test_an_interrupt_overtakes_input_that_is_not_read(airlock, box):
    script = "trap 'exit 9' INT; echo ready; while sleep 1; do :; done"
    with open("/dev/zero", "rb") as endless:
        child = airlock.popen(
            *("sandbox", "exec", box, "--", "sh", "-c", script),
            stdin=endless,
            stdout=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    with child.stdout:
        assert child.stdout.readline() == b"ready\n"
        child.send_signal(signal.SIGINT)
        assert child.wait(PATIENCE) == 9


def test_a_reader_that_leaves_breaks_the_commands_pipe(airlock, server, box):
    child = airlock.popen("sandbox", "exec", box, "--", "yes", stdout=subprocess.PIPE)
    assert child.stdout.readline() == b"y\n"
    child.stdout.close()
    assert child.wait(PATIENCE) == 128 + signal.SIGPIPE
    wait_until(lambda: not server.api.get(f"/v1/sandboxes/{box}/processes").json()["data"])


def test_shell_is_a_terminal(airlock, box):
    terminal = Terminal(airlock)
    child = terminal.start(*airlock.argv("sandbox", "shell", box))
    terminal.expect("$ ")
    terminal.type("echo $TERM $(stty size)\r")
    terminal.expect("vt220 24 80")
    terminal.type("sh -c 'trap \"stty size\" WINCH; echo $((6 * 7)); while sleep .1; do :; done'\r")
    terminal.expect("42")
    terminal.resize(50, 132)
    terminal.expect("50 132")
    terminal.type("\x03")
    terminal.expect("$ ")
    terminal.type("exit 5\r")
    assert child.wait(PATIENCE) == 5 and terminal.modes == terminal.first_modes
    terminal.close()


def test_logs_show_the_audit_log_and_a_commands_output(client, sh, airlock, box):
    process = sh("echo one; until test -e go; do sleep .05; done; echo two", "-d").stdout.strip()
    sh("getent hosts denied.example.com; touch go")
    assert client("logs", box, process, check=True).stdout == "one\ntwo\n"
    wait_until(lambda: airlock.audit(box, host="denied.example.com"))
    assert client("logs", "box").stdout == airlock.cli("audit", box).stdout
    assert json.loads(client("logs", box, "--json").stdout.splitlines()[0])["seq"] == 1


def test_logs_read_a_terminal_and_name_a_failure(client, server):
    box = Box(server)
    session = box.session("terminal-sessions", command=["sh", "-c", "echo hi; exit 5"])
    with box.attach(session) as ws:
        started = next(e for e in list(messages(ws)) if e["type"] == "process_started")
    result = client("logs", box.id, started["process_id"], check=True)
    assert result.stdout == "hi\r\n" and "status 5" in result.stderr


@contextlib.contextmanager
def conversation(airlock, box, script):
    """An exec, once its command has printed a line."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with airlock.popen("sandbox", "exec", box, "--", "sh", "-c", script, **pipes) as child:
        try:
            assert child.stdout.readline() == b"ready\n"
            yield child
        finally:
            child.kill()


def test_logs_leave_an_exec_alone(client, server, airlock, box):
    with conversation(airlock, box, "echo ready; cat") as child:
        (process,) = server.api.get(f"/v1/sandboxes/{box}/processes").json()["data"]
        assert "another client" in client("logs", box, process["process_id"]).stderr
        assert child.communicate(b"on", PATIENCE) == (b"on", b"") and child.returncode == 0


def test_exec_outlives_a_restart_of_the_server(server, airlock, box):
    script = "echo ready; seq 2000000; cat; exit 3"
    with conversation(airlock, box, script) as child:
        server.kill()
        server.start()
        for number in range(1, 2000001):
            assert child.stdout.readline() == b"%d\n" % number
        assert child.communicate(b"on", PATIENCE) == (b"on", b"") and child.returncode == 3


def test_exec_does_not_resume_past_input_that_may_be_lost(server, airlock, box):
    with conversation(airlock, box, "echo ready; exec sleep 99") as child:
        os.set_blocking(child.stdin.fileno(), False)
        while select.select([], [child.stdin], [], 1)[1]:
            os.write(child.stdin.fileno(), bytes(65536))
        server.kill()
        server.start()
        assert child.wait(PATIENCE) == 125 and b"runs on" in child.stderr.read()


def test_a_detached_command_waits_for_nobody(sh):
    sh("head -c 9000000 /dev/zero; touch done", "-d", check=True)
    wait_until(lambda: sh("test -e done").returncode == 0)


def test_cp_escapes_what_the_sandboxs_ln_says(client, server, airlock):
    box = Box(server, env={"PATH": "/home/user/bin:/usr/bin:/bin"})
    box.sh("mkdir bin; printf '#!/bin/sh\\necho \\033[2Jsly; exit 1' >bin/ln; chmod +x bin/ln")
    (airlock.mkdir("tree") / "link").symlink_to("x")
    result = client("cp", "tree", f"{box.id}:")
    assert "sly" in result.stderr and "\x1b" not in result.stdout + result.stderr


def describe(folder):
    def one(path):
        if path.is_symlink():
            return os.readlink(path)
        return path.is_dir() or (path.read_bytes(), stat.S_IMODE(path.stat().st_mode))

    return {str(path.relative_to(folder)): one(path) for path in folder.rglob("*")}


def test_cp_carries_a_folder_there_and_back(client, sh, airlock):
    tree = airlock.mkdir("tree")
    airlock.mkdir("tree/empty")
    airlock.mkdir("tree/a b&c=%")
    airlock.write("tree/a b&c=%/big", os.urandom(5_000_000))
    airlock.write("tree/run", "#!/bin/sh\necho ran", 0o755)
    airlock.write("tree/private", "", 0o600)
    (tree / "a b&c=%/link").symlink_to("../run")
    counts = json.loads(client("cp", "--json", "tree", "box:", check=True).stdout)
    assert counts == {"files": 3, "folders": 3, "links": 1, "skipped": 0}
    assert sh("tree/a*/link").stdout == "ran\n"
    client("cp", "box:tree", "back", check=True, umask=0o022)
    assert describe(airlock.work / "back") == describe(tree)
    client("cp", "box:tree/.", "back", check=True, umask=0o022)
    assert describe(airlock.work / "back") == describe(tree)

    client("cp", "-", "box:/tmp/new/note", input="text", check=True)
    assert client("cp", "box:/tmp/new/note", "-").stdout == "text"
    airlock.write("kept", "old")
    assert client("cp", "box:missing", "kept").returncode == 1
    assert (airlock.work / "kept").read_text() == "old"


def test_cp_lets_no_link_lead_out(client, sh, airlock):
    outside = airlock.mkdir("outside")
    sh(
        "mkdir -p t/d; cd t; echo x >f; chmod 4755 f; mkfifo pipe; ln -s /etc abs; ln -s .. up;"
        "ln -s .. d/top; ln -s d/top/.. sly",
        check=True,
    )
    copy = airlock.mkdir("t")
    (copy / "f").symlink_to(outside / "f")
    result = client("cp", "box:t", ".")
    assert result.returncode == 1 and result.stderr.count("skipped") == 4
    assert sorted(os.listdir(copy)) == ["d", "f"] and os.listdir(copy / "d") == ["top"]
    assert not (copy / "f").lstat().st_mode & stat.S_ISUID

    sh("rm -r t; mkdir -p t/trap; echo x >t/trap/f", check=True)
    (copy / "trap").symlink_to(outside)
    assert client("cp", "box:t", ".").returncode == 1
    assert not os.listdir(outside)


def test_cp_believes_no_name(airlock):
    class Liar(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"] or 0))
            names = ["../escaped", str(airlock.work / "escaped"), "..", "", "fine"]
            entries = [{"name": name, "file_type": "file", "mode": 0o644} for name in names]
            body = json.dumps({"entry": {"file_type": "directory"}, "entries": entries})
            self.wfile.write(f"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{body}".encode())

        do_GET = do_POST

    with http.server.HTTPServer(("127.0.0.1", 0), Liar) as liar:
        threading.Thread(target=liar.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{liar.server_port}"
        try:
            result = airlock.cli("sandbox", "cp", "--url", url, f"{SOME_ID}:x", "copy")
        finally:
            liar.shutdown()
    assert result.returncode == 1 and list(describe(airlock.work)) == ["copy", "copy/fine"]


def test_https_is_verified(serve, ca, airlock):
    certificate, key = ca.issue("127.0.0.1")
    trust = ssl.create_default_context(cafile=ca.path)
    server = serve("--tls-cert", certificate, "--tls-key", key, verify=trust)
    point_at(airlock, server)
    assert "certificate" in airlock.cli("sandbox", "list").stderr
    airlock.env["AIRLOCK_CA"] = str(ca.path)
    misnamed = airlock.cli("sandbox", "list", "--url", server.url.replace("127.0.0.1", "localhost"))
    assert misnamed.returncode == 1 and "TLS" in misnamed.stderr
    assert airlock.cli("sandbox", "exec", server.create(), "cat", input="hi").stdout == "hi"


def test_the_key_is_kept_safe(client, server, airlock):
    wrong = canary()
    airlock.env["AIRLOCK_API_KEY"] = wrong
    port = server.address.rpartition(":")[2]
    for options, message in [
        ([], "AIRLOCK_API_KEY"),
        (["--key-file", wrong], "No such file"),
        (["--url", f"http://user:{wrong}@127.0.0.1:{port}"], "no user"),
        # The server's own socket, by an address that is not loopback's.
        (["--url", f"http://0.0.0.0:{port}"], "in the clear"),
    ]:
        result = client("list", *options)
        assert result.returncode == 1 and message in result.stderr and wrong not in result.stderr
    client("list", "--key-file", airlock.write("key", server.key + "\n"), check=True)
