"""airlock run under a pty, of which the test holds the keyboard and the screen."""

import errno
import hashlib
import os
import select
import shlex
import signal
import termios

import pytest

from support import PATIENCE, machine, wait_until
from support.terminal import Terminal


@pytest.fixture
def terminal(airlock):
    made = Terminal(airlock)
    yield made
    made.close()


@pytest.mark.each_user
def test_the_size_and_each_resize_arrive(terminal):
    terminal.run("trap 'stty size' WINCH; echo $TERM $(stty size); while :; do read x; done")
    assert terminal.expect("\r\n") == "vt220 24 80"
    terminal.resize(50, 132)
    assert terminal.expect("\r\n") == "50 132"


@pytest.mark.each_user
def test_the_command_can_open_its_terminal(terminal):
    child = terminal.run("echo one >/dev/tty; echo two >$(tty); echo three >/dev/stderr; echo end")
    assert terminal.expect("end") == "one\r\ntwo\r\nthree\r\n"
    assert child.wait(PATIENCE) == 0


def test_lines_are_edited_and_echoed_once(terminal):
    child = terminal.run("echo ready; tr a-z A-Z")
    terminal.expect("ready\r\n")
    terminal.type("abx\x7fc\r\x04")
    assert terminal.expect("ABC\r\n") == "abx\b \bc\r\n"
    assert child.wait(PATIENCE) == 0


@pytest.mark.each_user
def test_ctrl_c_reaches_the_child_and_not_airlock(terminal):
    child = terminal.run("trap : INT; sh -c 'echo ready; exec sleep 1000'; echo status $?; exit 5")
    terminal.expect("ready")
    terminal.type("\x03")
    terminal.expect("status 130")
    assert child.wait(PATIENCE) == 5


def test_a_shell_inside_has_job_control(terminal):
    terminal.run("PS1='inside> ' exec bash --norc")
    terminal.expect("inside> ")
    terminal.type("sh -c 'echo $((6 * 7)); exec sleep 1000'\r")
    terminal.expect("42")
    terminal.type("\x1a")
    terminal.expect("Stopped")


def test_the_last_of_much_output_is_not_lost(terminal):
    terminal.run("seq 100000; printf end")
    assert terminal.expect("end").split() == [str(n) for n in range(1, 100001)]


def test_a_long_paste_arrives_whole(terminal):
    text = "".join(map(chr, range(128))) * 4096
    terminal.run(f"stty raw -echo; echo ready; head -c {len(text)} | sha256sum")
    terminal.expect("ready\n")
    terminal.type(text)
    assert terminal.expect(" ") == hashlib.sha256(text.encode()).hexdigest()


def test_airlocks_last_words_come_on_a_restored_terminal(airlock, terminal):
    airlock.options += ["--timeout", "1s"]
    child = terminal.run("stty raw; sleep 1000")
    terminal.expect("timed out after 1s\r\n")
    assert child.wait(PATIENCE) == 124
    assert terminal.modes == terminal.first_modes


@pytest.mark.parametrize(("how", "status"), [(None, 0), (signal.SIGTERM, 143)])
def test_the_terminal_is_left_as_it_was_found(terminal, how, status):
    child = terminal.run("stty raw -echo; echo ready; head -c1")
    terminal.expect("ready")
    assert terminal.modes != terminal.first_modes
    child.send_signal(how) if how else terminal.type("x")
    assert child.wait(PATIENCE) == status
    assert terminal.modes == terminal.first_modes


@pytest.mark.each_user
@pytest.mark.parametrize("attitude", ["", "trap '' HUP;"], ids=["willing", "stubborn"])
def test_a_hang_up_leaves_no_process(terminal, attitude):
    child = terminal.run(f"{attitude} setsid sleep 1000 & echo ready; sleep 1000")
    terminal.expect("ready")
    below = machine.descendants(child.pid)
    inside = [p.pid for p in below if p.name in ("airlock-guest", "sh", "setsid", "sleep")]
    assert len(inside) >= 3
    terminal.hang_up()
    assert child.wait(PATIENCE) == 128 + signal.SIGHUP
    assert not any(map(machine.alive, inside))


@pytest.mark.each_user
def test_the_guest_cannot_type_into_the_outer_terminal(terminal):
    """Two guards, each tested: the command holds another terminal, and the request is refused."""
    code = (
        "import fcntl, os, termios\n"
        "for fd in (0, 1, 2, os.open('/dev/tty', os.O_RDWR)):\n"
        "    print(os.fstat(fd).st_dev, end=' ')\n"
        "    try: fcntl.ioctl(fd, termios.TIOCSTI, b'\\n')\n"
        "    except OSError as error: print(error.errno)\n"
        "print('end')"
    )
    child = terminal.run(shlex.join(["python3", "-c", code]))
    found = [tuple(map(int, line.split())) for line in terminal.expect("end").splitlines()]
    assert child.wait(PATIENCE) == 0
    assert [error for _, error in found] == [errno.EPERM] * 4
    assert os.fstat(terminal.slave).st_dev not in [device for device, _ in found]
    assert not select.select([terminal.slave], [], [], 0)[0]


def test_redirected_output_gets_no_carriage_returns(airlock, terminal):
    script = "test -t 0 -a ! -t 1 -a -t 2 && echo ready >&2; cat"
    child = terminal.start("sh", "-c", terminal.line(script) + " >out")
    assert terminal.expect("\r\n") == "ready"
    terminal.type("one\rtwo\r\x04")
    assert child.wait(PATIENCE) == 0
    assert airlock.work_path("out").read_bytes() == b"one\ntwo\n"


def test_a_password_is_not_echoed_when_output_is_piped(terminal):
    script = "stty -echo; echo ready; read word; stty echo; echo length ${#word}"
    child = terminal.start("sh", "-c", terminal.line(script) + " | cat")
    terminal.expect("ready\r\n")
    wait_until(lambda: not terminal.modes[3] & termios.ECHO, "the echo to stop")
    terminal.type("hidden\r")
    assert terminal.expect("length 6") == ""
    assert child.wait(PATIENCE) == 0
    assert terminal.modes == terminal.first_modes


def test_ctrl_c_reaches_a_command_whose_output_is_redirected(airlock, terminal):
    script = "trap 'echo caught; exit' INT; echo ready >&2; read x"
    terminal.start("sh", "-c", f"exec {terminal.line(script)} >out")
    terminal.expect("ready")
    terminal.type("\x03")
    wait_until(lambda: airlock.work_path("out").read_text() == "caught\n", "the trap")


def test_a_background_run_leaves_the_keyboard_to_the_shell(terminal):
    job = terminal.line("echo ready; read x; echo inside got $x")
    terminal.start("bash", "-mc", f"{job} & read x; echo shell got $x; fg >/dev/null")
    terminal.expect("ready")
    terminal.type("first\r")
    terminal.expect("shell got first")
    terminal.type("second\r")
    terminal.expect("inside got second")


def test_ctrl_z_suspends_a_pipeline_and_gives_the_terminal_back(terminal):
    job = terminal.line("stty -echo; echo ready; read x; echo inside got $x")
    terminal.start("bash", "-mc", f"{job} | cat; echo shell is back; read x; fg >/dev/null")
    terminal.expect("ready")
    wait_until(lambda: not terminal.modes[3] & termios.ECHO, "the echo to stop")
    terminal.type("\x1a")
    terminal.expect("shell is back")
    assert terminal.modes == terminal.first_modes
    terminal.type("\r")
    wait_until(lambda: not terminal.modes[3] & termios.ECHO, "the echo to stop again")
    terminal.type("word\r")
    assert "word" not in terminal.expect("inside got word")


def test_piped_input_goes_with_a_terminal_for_output(terminal):
    script = "test ! -t 0 -a -t 1 && cat && stty size <&1"
    terminal.start("sh", "-c", f"echo piped | {terminal.line(script)}")
    assert terminal.expect("24 80\r\n") == "piped\r\n"
