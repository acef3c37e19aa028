"""
Version 2 of the guest protocol, spoken to the real airlock-guest. The numbers are spelled out
here rather than shared with the C, because a snapshot keeps an old guest: none may change.
"""

import collections
import enum
import signal
import socket
import struct
import subprocess
import termios
import time

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import pkcs12

from support import PATIENCE, machine
from support.ca import Authority

Send = enum.IntEnum(
    "Send",
    "HELLO BIND TRUST SPAWN INPUT INPUT_END CREDIT CLOSE RESIZE SIGNAL"
    " TRUST_LATER TRUST_FAILED PAUSE SERVE PING MEASURE QUIESCE RESUME THAW CLOCK RENEW",
)
Hear = enum.IntEnum(
    "Hear",
    "HELLO FAILED TRUSTED OUTPUT TAKEN MODES EXITED DONE WANT_TRUST STARTED PONG USAGE"
    " QUIET RESUMED",
)
End = enum.IntEnum("End", "EXITED KILLED NOT_FOUND NOT_EXECUTABLE NOT_STARTED")
NULL, PIPE, TERMINAL = 0, 1, 2
STDOUT, STDERR, SCREEN = 1, 2, 3
WINDOW = 256 * 1024
EXTPROC = 0o200000

# The least of a runtime: the guest is PID 1, with an /etc of its own and its stream on 3.
BOOT = """
    mount -t tmpfs none /etc
    printf 'root:x:0:0::/:\\nuser:x:1000:1000::/:\\n' >/etc/passwd
    exec env -i "$0" 3<&0 4</etc </dev/null
"""


def strings(items):
    encoded = [item.encode() for item in items]
    return struct.pack(">I", len(items)) + b"".join(struct.pack(">I", len(e)) + e for e in encoded)


def command(*argv, env=(), user="root", stdio=(NULL, PIPE, PIPE), lflag=0):
    body = strings(argv) + strings(env) + strings([user, ""])[4:] + bytes(stdio)
    if TERMINAL in stdio:
        body += strings(["vt100"])[4:] + struct.pack(">IIIB4H", 0, 0, lflag, 0, 24, 80, 0, 0)
    return body


class Process:
    def __init__(self):
        self.output = collections.defaultdict(bytes)
        self.taken, self.modes, self.end, self.cause, self.done = 0, None, None, "", False
        self.pid = None


class Keeper:
    def __init__(self, sock, guest):
        self.sock, self.stream, self.guest = sock, sock.makefile("rb"), guest
        self.processes = {}
        self.trusted, self.quiet = 0, False

    def send(self, kind, body=b""):
        self.sock.sendall(struct.pack(">IBB", len(body), kind, 0) + body)

    def tell(self, number, kind, layout="", *fields, data=b""):
        self.send(kind, struct.pack(">I" + layout, number, *fields) + data)

    def receive(self):
        length, kind, flags = struct.unpack(">IBB", self.stream.read(6))
        assert flags == 0 and length <= 64 * 1024 + 64
        return Hear(kind), self.stream.read(length)

    def greet(self, *env):
        assert self.receive() == (Hear.HELLO, struct.pack(">I", 2))
        self.tell(2, Send.HELLO)
        self.send(Send.BIND, b"\x03box" + strings(env))

    def spawn(self, number, *argv, kind=Send.SPAWN, **keywords):
        self.tell(number, kind, data=command(*argv, **keywords))
        self.processes[number] = Process()
        return self.processes[number]

    def step(self):
        kind, body = self.receive()
        assert kind != Hear.FAILED, body
        if kind == Hear.TRUSTED:
            self.trusted += 1
            return
        if kind == Hear.QUIET:
            assert body == b""
            self.quiet = True
            return
        process, body = self.processes[int.from_bytes(body[:4])], body[4:]
        assert not process.done
        if kind == Hear.OUTPUT:
            assert int.from_bytes(body[1:9]) == len(process.output[body[0]])
            process.output[body[0]] += body[9:]
        elif kind == Hear.STARTED:
            assert not any(process.output.values()) and not process.end
            process.pid = int.from_bytes(body)
        elif kind == Hear.TAKEN:
            process.taken = int.from_bytes(body)
        elif kind == Hear.MODES:
            process.modes = body[0]
        elif kind == Hear.EXITED:
            process.end, process.cause = (body[0], body[1]), body[2:].decode()
        else:
            assert kind == Hear.DONE and process.end
            process.done = True

    def until(self, condition):
        while not condition():
            self.step()

    def run(self, *argv, **keywords):
        process = self.spawn(9999, *argv, **keywords)
        self.until(lambda: process.done)
        return process

    def quiesce(self):
        self.quiet = False
        self.send(Send.QUIESCE)
        self.until(lambda: self.quiet)

    def resume(self):
        self.send(Send.RESUME, bytes(32) + struct.pack(">Q", time.time_ns()))
        assert self.receive() == (Hear.RESUMED, struct.pack(">I", 2))

    def state_of(self, pid):
        return self.run("cut", "-d ", "-f3", f"/proc/{pid}/stat").output[STDOUT].strip()

    def failure(self):
        while (frame := self.receive())[0] != Hear.FAILED:
            pass
        self.guest.wait(PATIENCE)
        return frame[1].decode()


@pytest.fixture
def unbound(build):
    ours, theirs = socket.socketpair()
    isolate = [machine.need("unshare"), "-Urmpuf", "--mount-proc", "--kill-child"]
    with ours, theirs:
        guest = subprocess.Popen(
            [*isolate, "sh", "-ec", BOOT, build / "airlock-guest"], stdin=theirs
        )
        theirs.close()
        ours.settimeout(PATIENCE)
        keeper = Keeper(ours, guest)
        yield keeper
        keeper.stream.close()
    assert guest.wait(PATIENCE) == 0, "the guest should exit when its stream closes"


@pytest.fixture
def keeper(unbound):
    unbound.greet("SHARED=sandbox", "BOTH=sandbox")
    return unbound


def test_it_refuses_to_run_outside_a_sandbox(build):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        argv = ["sh", "-c", 'exec "$0" 3<&0', build / "airlock-guest"]
        result = subprocess.run(argv, stdin=theirs, capture_output=True, timeout=PATIENCE)
    assert result.returncode == 125
    assert b"only inside a sandbox" in result.stderr


def test_a_command_gets_the_name_the_environment_and_three_descriptors(keeper):
    script = "uname -n; echo $SHARED $BOTH >&2; ls /proc/$$/fd; exit 7"
    process = keeper.run("sh", "-c", script, env=["BOTH=command"])
    assert process.output == {STDOUT: b"box\n0\n1\n2\n", STDERR: b"sandbox command\n"}
    assert process.end == (End.EXITED, 7)


@pytest.mark.parametrize(
    ("program", "user", "end", "cause"),
    [
        ("no-such-program", "root", End.NOT_FOUND, "no-such-program: not found"),
        ("/etc/passwd", "root", End.NOT_EXECUTABLE, "Permission denied"),
        ("true", "stranger", End.NOT_STARTED, 'no user "stranger"'),
        ("true", "user", End.NOT_STARTED, "only uid 0 exists"),
    ],
)
def test_a_command_that_cannot_start_says_why(keeper, program, user, end, cause):
    process = keeper.run(program, user=user)
    assert process.end[0] == end
    assert cause in process.cause
    assert keeper.run("true").end == (End.EXITED, 0)


def test_a_full_table_of_processes_keep_their_streams_apart(keeper):
    cats = {n: keeper.spawn(n, "cat", stdio=(PIPE, PIPE, PIPE)) for n in range(256)}
    for number in cats:
        keeper.tell(number, Send.INPUT, "Q", 0, data=b"%d" % number)
        keeper.tell(number, Send.INPUT_END)
    keeper.until(lambda: all(cat.done for cat in cats.values()))
    assert [cat.output[STDOUT] for cat in cats.values()] == [b"%d" % n for n in cats]


def test_output_stops_at_its_credit_and_holds_up_no_other_process(keeper):
    flood = keeper.spawn(1, "yes")
    for limit in (WINDOW, WINDOW + 5):
        keeper.tell(1, Send.CREDIT, "BQ", STDOUT, limit)
        keeper.until(lambda limit=limit: len(flood.output[STDOUT]) >= limit)
        assert keeper.run("echo", "other").output[STDOUT] == b"other\n"
        assert len(flood.output[STDOUT]) == limit
    keeper.tell(1, Send.CLOSE, "B", STDOUT)
    keeper.until(lambda: flood.done)
    assert flood.end == (End.KILLED, signal.SIGPIPE)


def test_what_an_ended_process_left_waits_for_credit(keeper):
    process = keeper.spawn(1, "head", "-c", str(WINDOW + 100), "/dev/zero")
    keeper.until(lambda: process.end and len(process.output[STDOUT]) == WINDOW)
    keeper.run("true")
    assert not process.done
    keeper.tell(1, Send.CREDIT, "BQ", STDOUT, 2 * WINDOW)
    keeper.until(lambda: process.done)
    assert process.output[STDOUT] == bytes(WINDOW + 100)


def test_only_input_that_was_read_is_reported_as_taken(keeper):
    process = keeper.spawn(1, "sh", "-c", "read line", stdio=(PIPE, NULL, NULL))
    keeper.tell(1, Send.INPUT, "Q", 0, data=b"first\nsecond\n")
    keeper.until(lambda: process.done)
    assert process.taken == len(b"first\n")


def test_a_signal_reaches_the_whole_group(keeper):
    script = "trap : TERM; sh -c 'echo ready; exec sleep 1000'; echo $?"
    process = keeper.spawn(1, "sh", "-c", script)
    keeper.until(lambda: process.output[STDOUT])
    keeper.tell(1, Send.SIGNAL, "B", signal.SIGTERM)
    keeper.until(lambda: process.done)
    assert process.output[STDOUT] == b"ready\n143\n"


def test_frames_for_a_process_that_is_done_are_ignored(keeper):
    keeper.run("true")
    keeper.tell(9999, Send.INPUT, "Q", 0, data=b"late")
    keeper.tell(9999, Send.CREDIT, "BQ", STDOUT, WINDOW)
    keeper.tell(9999, Send.SIGNAL, "B", signal.SIGKILL)
    assert keeper.run("true").end == (End.EXITED, 0)


def test_a_terminal_is_resized_and_hung_up(keeper):
    script = "echo $TERM; stty size; read line; stty size; exec sleep 1000"
    process = keeper.spawn(1, "sh", "-c", script, stdio=[TERMINAL] * 3, lflag=termios.ICANON)
    keeper.until(lambda: process.output[SCREEN] == b"vt100\n24 80\n")
    keeper.tell(1, Send.RESIZE, "4H", 50, 132, 0, 0)
    keeper.tell(1, Send.INPUT, "Q", 0, data=b"\n")
    keeper.until(lambda: process.output[SCREEN].endswith(b"50 132\n"))
    keeper.tell(1, Send.CLOSE, "B", SCREEN)
    keeper.until(lambda: process.done)
    assert process.end == (End.KILLED, signal.SIGHUP)


def test_a_terminal_that_is_edited_remotely_reports_its_modes(keeper):
    lflag = EXTPROC | termios.ICANON | termios.ECHO
    process = keeper.spawn(1, "sh", "-c", "stty -echo; cat", stdio=[TERMINAL] * 3, lflag=lflag)
    keeper.until(lambda: process.modes is not None)
    assert process.modes == 1  # lines, and no echo
    keeper.tell(1, Send.INPUT, "Q", 0, data=b"line\n")
    keeper.until(lambda: process.taken == 5 and process.output[SCREEN] == b"line\n")


def test_a_bundle_is_installed_and_replaced(keeper, tmp_path):
    ca = Authority(tmp_path / "ca")
    other = ca.issue("other.test")[0].read_bytes()
    for bundle in (ca.path.read_bytes(), ca.path.read_bytes() + other):
        keeper.send(Send.TRUST, bundle)
        for path in ("$SSL_CERT_FILE", "/etc/ssl/certs/ca-certificates.crt"):
            assert keeper.run("sh", "-c", f"cat {path}").output[STDOUT] == bundle
        store = keeper.run("cat", "/etc/ssl/certs/java/cacerts").output[STDOUT]
        stored = [entry.certificate for entry in pkcs12.load_pkcs12(store, None).additional_certs]
        assert stored == x509.load_pem_x509_certificates(bundle)
        assert keeper.run("cat", "/etc/airlock/ca.pem").output[STDOUT] == ca.path.read_bytes()
    assert keeper.trusted == 2


# How each family of templates lays out its roots, and the names that its clients open.
LAYOUTS = {
    "bare": ("", ["ssl/certs/ca-certificates.crt", "ssl/cert.pem"]),
    "alpine": (
        """
        mkdir -p ssl/certs; echo old >ssl/certs/ca-certificates.crt
        ln -s certs/ca-certificates.crt ssl/cert.pem
        """,
        ["ssl/certs/ca-certificates.crt", "ssl/cert.pem"],
    ),
    "fedora": (
        """
        mkdir -p ssl pki/tls/certs pki/ca-trust/extracted/pem
        old=/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem; echo old >$old
        ln -s $old pki/tls/cert.pem; ln -s $old pki/tls/certs/ca-bundle.crt
        ln -s ../pki/tls/certs ssl/certs
        """,
        ["pki/tls/cert.pem", "pki/tls/certs/ca-bundle.crt", "ssl/certs/ca-bundle.crt"],
    ),
    "suse": (
        "mkdir ssl; ln -s /absent/pem ssl/certs; ln -s /absent/ca-bundle.pem ssl/ca-bundle.pem",
        ["ssl/ca-bundle.pem"],
    ),
}


@pytest.mark.parametrize(("script", "names"), LAYOUTS.values(), ids=LAYOUTS)
def test_the_bundle_takes_the_place_of_any_templates_own(keeper, tmp_path, script, names):
    assert keeper.run("sh", "-ec", "cd /etc\n" + script).end == (End.EXITED, 0)
    bundle = Authority(tmp_path / "ca").path.read_bytes()
    keeper.send(Send.TRUST, bundle)
    for name in ["airlock/bundle.pem", *names]:
        assert keeper.run("cat", f"/etc/{name}").output[STDOUT] == bundle, name


def test_an_older_keeper_is_told_so(unbound):
    unbound.tell(0, Send.HELLO)
    assert "speaks version 0, not 2" in unbound.failure()


def test_nothing_runs_before_the_handshake(unbound):
    unbound.spawn(1, "true")
    assert "out of turn" in unbound.failure()


@pytest.mark.parametrize(
    ("kind", "body", "reason"),
    [
        (Send.HELLO, b"", "out of turn"),
        (Send.BIND, b"", "malformed"),
        (Send.RESUME, bytes(36), "out of turn"),
        (Send.TRUST, b"", "no certificate"),
        (Send.SPAWN, command("true"), "in use"),
        (Send.SPAWN, command(), "malformed"),
        (Send.INPUT, struct.pack(">Q", 1) + b"x", "out of place"),
        (Send.INPUT, bytes(8 + WINDOW + 1), "beyond its window"),
        (Send.CREDIT, struct.pack(">BQ", STDOUT, WINDOW + 1), "out of range"),
        (Send.CREDIT, struct.pack(">BQ", STDOUT, WINDOW - 1), "out of range"),
        (Send.CLOSE, b"\x04", "malformed"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else str(value),
)
def test_a_frame_that_makes_no_sense_ends_the_guest_with_a_reason(keeper, kind, body, reason):
    keeper.spawn(1, "sleep", "1000", stdio=(PIPE, PIPE, PIPE))
    keeper.tell(1, kind, data=body)
    assert reason in keeper.failure()


def test_the_guest_is_static(stage):
    if stage.sanitized:
        pytest.skip("the sanitizers cannot be linked statically")
    headers = subprocess.check_output([machine.need("readelf"), "-l", stage.bin / "airlock-guest"])
    assert b"LOAD" in headers and b"INTERP" not in headers


def test_a_process_is_announced_with_its_pid(keeper):
    process = keeper.run("sh", "-c", "echo $$")
    assert process.output[STDOUT] == b"%d\n" % process.pid


def test_a_service_is_never_a_program(keeper):
    process = keeper.run("true", kind=Send.SERVE)
    assert process.end[0] == End.NOT_FOUND and "no service" in process.cause


def test_a_ping_is_answered(keeper):
    keeper.send(Send.PING)
    assert keeper.receive() == (Hear.PONG, b"")


def test_usage_counts_every_process(keeper):
    process = keeper.spawn(1, "sh", "-c", "sleep 60 & sleep 60 & echo; wait")
    keeper.until(lambda: process.output[STDOUT])
    keeper.send(Send.MEASURE)
    kind, body = keeper.receive()
    memory, tasks, _, _ = struct.unpack(">4Q", body)
    assert (kind, tasks) == (Hear.USAGE, 4) and memory > 100_000


def test_nothing_passes_between_quiet_and_resume_and_nothing_is_lost(keeper):
    process = keeper.spawn(1, "seq", "30000")
    keeper.quiesce()
    keeper.resume()  # whose answer is the very next frame
    keeper.send(Send.THAW)
    keeper.until(lambda: process.done)
    assert process.output[STDOUT].split() == [b"%d" % n for n in range(1, 30001)]


def test_output_that_waits_when_it_falls_quiet_follows_the_resumption(keeper):
    process = keeper.spawn(1, "sh", "-c", f"head -c {WINDOW + 100} /dev/zero")
    keeper.until(lambda: process.end and len(process.output[STDOUT]) == WINDOW)
    victim = keeper.spawn(2, "sleep", "1000")
    kill = struct.pack(">IBBIB", 5, Send.SIGNAL, 0, 2, signal.SIGKILL)
    keeper.sock.sendall(kill + struct.pack(">IBB", 0, Send.QUIESCE, 0))
    keeper.until(lambda: keeper.quiet)
    keeper.sock.settimeout(0.2)
    with pytest.raises(TimeoutError):
        keeper.sock.recv(1, socket.MSG_PEEK)
    keeper.sock.settimeout(PATIENCE)
    keeper.resume()
    keeper.tell(1, Send.CREDIT, "BQ", STDOUT, 2 * WINDOW)
    keeper.until(lambda: victim.done and process.done)
    assert len(process.output[STDOUT]) == WINDOW + 100


def test_processes_run_only_once_thawed_and_new_ones_get_the_new_binding(keeper):
    old = keeper.spawn(1, "sh", "-c", "echo; read _; echo $SHARED", stdio=(PIPE, PIPE, PIPE))
    keeper.until(lambda: old.output[STDOUT])
    keeper.quiesce()
    keeper.resume()
    keeper.send(Send.BIND, b"\x04twin" + strings(["SHARED=new"]))
    assert keeper.run("sh", "-c", "uname -n; echo $SHARED").output[STDOUT] == b"twin\nnew\n"
    assert keeper.state_of(old.pid) == b"T"
    keeper.send(Send.THAW)
    keeper.tell(1, Send.INPUT_END)
    keeper.until(lambda: old.done)
    assert old.output[STDOUT] == b"\nsandbox\n"


def test_a_quiet_guest_takes_nothing_but_resume(keeper):
    keeper.quiesce()
    keeper.send(Send.PING)
    assert "out of turn" in keeper.failure()


def test_a_pause_is_not_seen_by_job_control_and_wakes_no_stopped_job(keeper):
    script = "set -m; sleep 1000 & kill -STOP $!; echo $!; head -n1; echo status $?"
    shell = keeper.spawn(1, "bash", "-c", script, stdio=(PIPE, PIPE, PIPE))
    keeper.until(lambda: shell.output[STDOUT])
    stopped = int(shell.output[STDOUT])
    while keeper.state_of(stopped) != b"T":
        pass
    for _ in range(50):
        keeper.send(Send.PAUSE, b"\1")
        keeper.send(Send.PAUSE, b"\0")
    assert keeper.state_of(stopped) == b"T"
    keeper.tell(1, Send.INPUT, "Q", 0, data=b"line\n")
    keeper.until(lambda: b"status" in shell.output[STDOUT])
    assert shell.output[STDOUT].endswith(b"line\nstatus 0\n")


def test_a_copy_takes_a_machine_id_of_its_own(keeper):
    keeper.run("sh", "-c", "echo old >/etc/machine-id")
    seen = set()
    for _ in range(2):
        keeper.send(Send.RENEW)
        seen.add(bytes.fromhex(keeper.run("cat", "/etc/machine-id").output[STDOUT].decode()))
    assert [len(each) for each in seen] == [16, 16]


def test_roots_that_a_command_has_blocked_are_written_once_they_can_be(keeper, ca):
    keeper.run("touch", "/etc/airlock")
    keeper.send(Send.TRUST, ca.path.read_bytes())
    assert keeper.run("rm", "/etc/airlock").end == (End.EXITED, 0)
    assert keeper.run("cat", "/etc/airlock/ca.pem").output[STDOUT] == ca.path.read_bytes()
