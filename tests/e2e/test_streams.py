"""A sandboxed command's standard streams, exit status and signals are those of any command."""

import fcntl
import os
import random
import select
import shlex
import signal
import socket
import subprocess

import pytest

from support import PATIENCE, machine, wait_until

PIPE = subprocess.PIPE
MIB = 1 << 20


def shell(airlock, script, **keywords):
    """Runs a script outside, in which `run` stands for `airlock run --`."""
    function = f'run() {{ {shlex.join(airlock.argv("run", "--"))} "$@"; }}\n'
    child = airlock.spawn(["bash", "-c", function + script], stdout=PIPE, stderr=PIPE, **keywords)
    stdout, stderr = child.communicate(timeout=PATIENCE)
    airlock.check_output(stderr.decode())
    return stdout.decode(), stderr.decode()


def started(airlock, script, **keywords):
    """A command that has printed its first line."""
    child = airlock.popen("run", "--", "sh", "-c", script, stdout=PIPE, bufsize=0, **keywords)
    assert child.stdout.readline() == b"ready\n"
    return child


@pytest.mark.each_user
def test_every_byte_passes_through_pipes_untouched(airlock):
    data = bytes(range(256)) + b"\r\n\x03\x04" + random.Random(1).randbytes(8 * MIB)
    result = airlock.run("tee", "/dev/stderr", input=data, text=False, check=True)
    assert result.stdout == data
    assert result.stderr == data


def test_files_and_sockets_serve_as_streams(airlock):
    data = random.Random(2).randbytes(MIB)
    source, target = airlock.write("in", data), airlock.write("out", "kept")
    with source.open("rb") as stdin, target.open("ab") as stdout:
        airlock.run("cat", stdin=stdin, stdout=stdout, check=True)
    assert target.read_bytes() == b"kept" + data

    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(b"hello\n")
        ours.shutdown(socket.SHUT_WR)
        airlock.run("tr", "a-z", "A-Z", stdin=theirs, stdout=theirs, check=True)
        assert ours.recv(100) == b"HELLO\n"


def test_output_and_errors_into_one_pipe_keep_their_order(airlock):
    script = "for n in $(seq 500); do echo out $n; echo err $n >&2; done"
    result = airlock.sh(script, stderr=subprocess.STDOUT, check=True)
    assert result.stdout == "".join(f"out {n}\nerr {n}\n" for n in range(1, 501))


def test_a_conversation_goes_line_by_line(airlock):
    child = started(airlock, "echo ready; cat", stdin=PIPE)
    for line in (b"one\n", b"two\n"):
        child.stdin.write(line)
        assert child.stdout.readline() == line
    child.stdin.close()
    assert child.wait(PATIENCE) == 0


@pytest.mark.parametrize("feed", ["cat lines | { %s; }", "{ %s; } <lines"])
def test_input_that_the_command_does_not_read_is_left_for_the_next(airlock, feed):
    airlock.write("lines", "one\ntwo\nthree\n")
    script = feed % "run true; run sh -c 'read x; echo inside $x'; cat"
    assert shell(airlock, script) == ("inside one\ntwo\nthree\n", "")


def test_a_command_that_widens_its_input_pipe_gets_it_all(airlock):
    code = """
        import fcntl, sys
        fcntl.fcntl(0, fcntl.F_SETPIPE_SZ, 1 << 17)
        print(len(sys.stdin.buffer.read()))
    """
    assert airlock.python(code, input=bytes(MIB), check=True).stdout == f"{MIB}\n"


def test_a_stalled_reader_stalls_the_command(airlock):
    code = (
        "import os, select\n"
        "os.set_blocking(1, False)\n"
        "n = 0\n"
        "while n < 64 << 20 and select.select([], [1], [], 0.3)[1]:\n"
        "    n += os.write(1, bytes(4096))\n"
        "os.write(2, b'%d\\n' % n)"
    )
    child = airlock.popen("run", "--", "python3", "-c", code, stdout=PIPE, stderr=PIPE)
    written = int(child.stderr.readline())
    assert written < MIB
    assert child.stdout.read() == bytes(written)
    assert child.wait(PATIENCE) == 0


def test_a_command_that_does_not_read_stalls_the_writer(airlock):
    child = started(airlock, "echo ready; head -c 200000 >/dev/null; sleep 1000", stdin=PIPE)
    os.set_blocking(child.stdin.fileno(), False)
    written = 0
    while written < 64 * MIB and select.select([], [child.stdin], [], 0.3)[1]:
        written += child.stdin.write(bytes(4096))
    assert written < MIB


def test_a_reader_that_leaves_breaks_the_commands_pipe(airlock):
    assert shell(airlock, "run yes | head -1; echo ${PIPESTATUS[0]}") == ("y\n141\n", "")


def test_output_that_cannot_be_written_is_a_failure(airlock):
    with open("/dev/full", "wb") as full:
        result = airlock.run("echo", "lost", stdout=full)
    assert result.returncode == 125
    assert "No space left" in result.stderr


def test_closed_streams_are_harmless(airlock):
    assert shell(airlock, "run sh -c 'cat; echo x' <&- >&- 2>&-; echo $?") == ("0\n", "")


def test_the_callers_descriptors_stay_blocking(airlock):
    read_end, write_end = os.pipe()
    with open(read_end, "rb") as reader, open(write_end, "wb") as writer:
        airlock.run("echo", "x", stdout=writer, check=True)
        assert not fcntl.fcntl(writer, fcntl.F_GETFL) & os.O_NONBLOCK
        assert reader.read(2) == b"x\n"


def test_the_run_ends_with_its_command_though_a_child_holds_the_pipe(airlock):
    assert airlock.sh("sleep 1000 & echo done", check=True).stdout == "done\n"


def test_orphans_are_reaped(airlock):
    script = """
        orphan=$(sh -c 'sleep 0.05 >/dev/null & echo $!')
        while test -e /proc/$orphan; do sleep 0.01; done
    """
    airlock.sh(script, check=True)


def test_arguments_arrive_as_they_are(airlock):
    arguments = [b"", b"a b", b"$HOME", b"--help", b"\xff\n", b"x" * 100_000]
    result = airlock.run("printf", r"%s\0", *arguments, text=False, check=True)
    assert result.stdout.split(b"\0")[:-1] == arguments


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        (["sh", "-c", "exit 42"], 42, ""),
        (["sh", "-c", "exit 127"], 127, ""),
        (["sh", "-c", "kill -TERM $$"], 143, ""),
        (["sh", "-c", "kill -KILL $$"], 137, ""),
        (["no-such-program"], 127, "no-such-program: not found"),
        (["/etc/passwd"], 126, "/etc/passwd: Permission denied"),
        (["/usr"], 126, "/usr: Permission denied"),
        (["/opt/script"], 127, "its interpreter was not found"),
        (["\x1b[2J"], 127, r"\x1b[2J: not found"),
    ],
)
def test_the_exit_status_is_a_shells(airlock, command, status, message):
    script = airlock.write("script", "#!/no/such/shell\n", 0o755)
    result = airlock.run(*command, options=["--mount", f"{script}:/opt/script"])
    assert result.returncode == status
    assert message in result.stderr if message else result.stderr == ""


@pytest.mark.parametrize("name", ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2"])
def test_signals_reach_the_command(airlock, name):
    child = started(airlock, f"trap 'echo caught; exit 3' {name}; echo ready; read x", stdin=PIPE)
    child.send_signal(signal.Signals["SIG" + name])
    assert child.stdout.read() == b"caught\n"
    assert child.wait(PATIENCE) == 3


def test_a_killed_command_does_not_wait_for_a_stalled_reader(airlock):
    child = started(airlock, "echo ready; exec yes")
    child.terminate()
    assert child.wait(PATIENCE) == 143


def test_a_command_starts_with_no_signal_ignored_or_blocked(airlock):
    stdout, _ = shell(
        airlock, "trap '' INT PIPE HUP; run grep -E '^Sig(Blk|Ign)' /proc/self/status"
    )
    assert [int(line.split()[1], 16) for line in stdout.splitlines()] == [0, 0]


def test_suspending_airlock_suspends_the_command(airlock):
    child = started(airlock, "echo ready; read x; echo $x", stdin=PIPE, process_group=0)
    (command,) = (p.pid for p in machine.descendants(child.pid) if p.name == "sh")
    child.send_signal(signal.SIGTSTP)
    for pid in (child.pid, command):
        wait_until(lambda pid=pid: machine.process(pid).state == "T", "a process to stop")
    child.send_signal(signal.SIGCONT)
    assert child.communicate(b"again\n", PATIENCE)[0] == b"again\n"


@pytest.mark.each_user
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], "1000 user /home/user /home/user"),
        (["--user", "root"], "0 root /root /root"),
        (["--user", "1000"], "1000 user /home/user /home/user"),
    ],
)
def test_the_command_runs_as_the_user_asked_for(airlock, options, expected):
    result = airlock.sh("echo $(id -u) $USER $HOME $PWD >/dev/stdout", *options, check=True)
    assert result.stdout == expected + "\n"


@pytest.mark.each_user
def test_a_command_cannot_reach_into_the_first_process(airlock):
    script = "kill -KILL 1; kill -TERM 1; kill -STOP 1; readlink /proc/1/fd/3 || echo refused"
    assert airlock.sh(script, "--user", "root", check=True).stdout == "refused\n"
