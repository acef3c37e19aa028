"""airlock run --name: files that last, and terminals that join."""

import json
import os
import signal
import subprocess

import pytest

from support import PATIENCE, canary, machine, templates, wait_until
from support.terminal import Terminal

NAME = ("--name", "myapp")


def kept(airlock):
    return [line.split() for line in airlock.cli("kept", "list", check=True).stdout.splitlines()]


def keeper_of(sandbox):
    (pid,) = (p.pid for p in machine.descendants(sandbox.process.pid) if p.name == "airlock-keeper")
    return pid


def waiting(airlock, *options):
    """A command that has started, and ends with the status that is typed."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    script = "echo up; read status; exit $status"
    child = airlock.popen("run", *options, "--", "sh", "-c", script, **pipes)
    assert child.stdout.readline() == b"up\n", child.stderr.read()
    return child


@pytest.fixture
def terminal(airlock):
    made = Terminal(airlock)
    yield made
    made.close()


class TestFiles:
    @pytest.mark.each_user
    @pytest.mark.parametrize("user", ["user", "root"])
    def test_the_home_lasts_and_is_that_names_alone(self, airlock, user):
        who = ("--user", user)
        first = airlock.sh("echo one > ~/note; echo one > /tmp/note; exit 3", *NAME, *who)
        assert (first.returncode, first.stderr) == (3, "")
        assert airlock.sh("cat ~/note; ls /tmp", *NAME, *who).stdout == "one\n"
        assert airlock.sh("ls ~", "--name", "other", *who, check=True).stdout == ""
        assert airlock.sh("ls ~", *who, check=True).stdout == ""

    def test_an_overlay_lasts_until_it_is_removed(self, airlock, ids, small_template):
        options = (*NAME, "--runtime", "namespace", "--template", small_template, "--user", "root")
        script = "echo one > /etc/note; rm /bin/vi; chown 7 /etc/note; true"
        airlock.sh(script, *options, check=True)
        again = airlock.sh("cat /etc/note; test ! -e /bin/vi", *NAME, "--user", "root", check=True)
        assert again.stdout == "one\n"
        assert kept(airlock) == [["myapp", "stopped", "namespace", small_template]]
        airlock.cli("kept", "rm", "myapp", check=True)
        assert list((airlock.home / "kept").iterdir()) == []
        airlock.sh("test ! -e /etc/note && test -e /bin/vi", *options, check=True)

    @pytest.mark.each_user
    @pytest.mark.parametrize("victim", ["terminal", "keeper"])
    @pytest.mark.parametrize("template", ["host", templates.SMALL])
    def test_they_outlast_a_kill(self, airlock, small_template, template, victim):
        sandbox = airlock.start(*NAME, "--runtime", "namespace", "--template", template)
        assert sandbox.sh("echo one > ~/note").returncode == 0
        guest = sandbox.pid("airlock-guest")
        os.kill(sandbox.process.pid if victim == "terminal" else keeper_of(sandbox), signal.SIGKILL)
        assert sandbox.process.wait(PATIENCE) == (-9 if victim == "terminal" else 125)
        assert airlock.sh("cat ~/note", *NAME).stdout == "one\n"
        wait_until(lambda: not machine.alive(guest), "the first sandbox to go")

    def test_another_template_or_runtime_is_refused(self, airlock, small_template):
        airlock.sh("echo one > ~/note", *NAME, check=True)
        for option, value, has in [
            ("template", small_template, "host"),
            ("runtime", "qemu", "namespace"),
        ]:
            done = airlock.sh("true", *NAME, f"--{option}", value)
            assert done.returncode == 125
            assert f"for the {has} {option}; leave out --{option}" in done.stderr
            assert "airlock kept rm myapp" in done.stderr
        assert airlock.sh("cat ~/note", *NAME, "--template", "host").stdout == "one\n"

    def test_its_template_is_held_until_it_is_removed(self, airlock):
        def import_version(text):
            entries = [*templates.shell_entries(), templates.entry("version", text)]
            templates.imported(airlock, templates.tar(*entries))

        def run():
            options = (*NAME, "--runtime", "namespace", "--template", "t")
            return airlock.sh("read v < /version; echo $v", *options, check=True)

        import_version(b"old\n")
        assert run().stdout == "old\n"
        airlock.cli("template", "rm", "t", check=True)
        import_version(b"new\n")
        again = run()
        assert again.stdout == "old\n"
        assert "stays on template t as it was" in again.stderr
        airlock.cli("kept", "rm", "myapp", check=True)
        assert run().stdout == "new\n"

    def test_a_first_run_that_fails_to_start_keeps_nothing(self, airlock):
        done = airlock.sh("true", *NAME, "--with", "openai")
        assert (done.returncode, done.stderr.count("secret openai is not set")) == (125, 1)
        assert kept(airlock) == []

    @pytest.mark.each_user
    def test_a_mount_may_lie_in_the_home_but_not_behind_a_link(self, airlock):
        airlock.write(airlock.mkdir("tool") / "file", "mounted\n")
        mount = ("--mount", "tool:/home/user/.local/tool")
        assert airlock.sh("cat ~/.local/tool/file", *NAME, *mount).stdout == "mounted\n"
        airlock.sh("rm -r ~/.local; ln -s /tmp ~/.local", *NAME, check=True)
        done = airlock.sh("true", *NAME, *mount)
        assert done.returncode == 125
        assert '".local" is a link' in done.stderr

    def test_a_record_of_the_first_format_is_read_and_a_damaged_one_is_not(self, airlock):
        airlock.sh("echo one > ~/note", *NAME, check=True)
        record = airlock.home / "kept/myapp/record"
        first = b"\x0eairlock kept 1\0\x09namespace\0\x04host\0\0"
        record.write_bytes(first[:-1])
        assert "record is damaged" in airlock.sh("true", *NAME).stderr
        assert kept(airlock) == [["myapp", "damaged"]]
        record.write_bytes(first)
        assert airlock.sh("cat ~/note", *NAME).stdout == "one\n"

    @pytest.mark.parametrize("name", ["", "..", "a/b", "-a", "a" * 65, "latest", "0" * 16])
    def test_a_bad_name_is_refused(self, airlock, name):
        done = airlock.sh("true", f"--name={name}")
        assert done.returncode == 125
        assert "--name" in done.stderr
        assert airlock.cli("kept", "rm", "--", name).returncode == 1


class TestJoining:
    @pytest.mark.each_user
    def test_the_same_command_line_joins(self, airlock):
        airlock.env["TOKEN"] = canary()
        airlock.mkdir("src")
        options = [*NAME, "--allow", "a.example.com", "--with", "openai", "--mount", "src:/src"]
        options += ["--secret", "openai=env:TOKEN", "--publish", "0:3000", "--env", "A=1"]
        first = airlock.start(*options)
        first.sh("echo one > /tmp/note")
        second = airlock.start(*options)
        assert second.sh("cat /tmp/note; echo $A").stdout == "one\n1\n"
        assert second.stderr == "airlock: joining the running sandbox myapp\n"
        assert len(airlock.pids("airlock-guest")) == 1
        assert kept(airlock) == [["myapp", "running", "namespace", "host"]]
        assert airlock.cli("ps").stdout.endswith(", as myapp\n")
        assert "is running" in airlock.cli("kept", "rm", "myapp").stderr
        assert (second.stop(), first.sh("true").returncode, first.stop()) == (0, 0, 0)
        assert "a terminal joins" in json.dumps(airlock.audit("myapp"))

    def test_each_command_has_its_own_streams_folder_variables_and_status(self, airlock):
        airlock.start(*NAME, "--env", "A=1", "--env", "B=1")
        script = "cat; echo $A$B $PWD >&2; exit 7"
        data = os.urandom(3 << 20)
        options = (*NAME, "--env", "B=2", "--workdir", "/tmp")
        done = airlock.sh(script, *options, input=data, text=False)
        assert (done.returncode, done.stdout == data) == (7, True)
        assert done.stderr.endswith(b"myapp\n12 /tmp\n")
        assert airlock.sh("kill -TERM $$", *NAME).returncode == 128 + signal.SIGTERM
        missing = airlock.run("no-such-command", options=NAME)
        assert missing.returncode == 127
        assert "no-such-command: not found" in missing.stderr

    @pytest.mark.each_user
    def test_the_second_has_a_whole_terminal(self, airlock, terminal):
        airlock.start(*NAME)
        script = """
            trap 'stty size' WINCH; trap 'echo interrupted; exit 9' INT
            read line; echo "$TERM $(stty size) $line."; while :; do sleep 0.05; done
        """
        child = terminal.start(*airlock.argv("run", *NAME, "--", "sh", "-c", script))
        terminal.type("typed\n")
        terminal.expect("vt220 24 80 typed.")
        terminal.resize(30, 100)
        terminal.expect("30 100")
        terminal.type("\x03")
        terminal.expect("interrupted")
        assert child.wait(PATIENCE) == 9
        assert terminal.modes == terminal.first_modes

    @pytest.mark.each_user
    def test_the_first_may_leave_and_the_last_ends_it(self, airlock):
        first = waiting(airlock, *NAME)
        second = waiting(airlock, *NAME)
        # Its pipes close too, or this would wait.
        assert first.communicate(b"4\n", PATIENCE) == (b"", b"")
        assert first.returncode == 4
        assert airlock.sh("curl -s http://denied.example.com", *NAME).returncode == 0
        assert b"denied denied.example.com" in second.communicate(b"5\n", PATIENCE)[1]
        assert second.returncode == 5
        assert airlock.pids("airlock-guest") == []
        assert kept(airlock)[0][1] == "stopped"

    def test_a_killed_terminal_takes_only_its_own_command(self, airlock):
        first = airlock.start(*NAME)
        second = airlock.start(*NAME)
        pid = first.eval("import os; os.getpid()")
        first.process.kill()
        wait_until(lambda: second.sh(f"kill -0 {pid}").returncode != 0, "its command to go")

    def test_a_timeout_is_one_commands(self, airlock):
        first = airlock.start(*NAME)
        done = airlock.sh("trap '' TERM; sleep 1000", *NAME, "--timeout", "300ms")
        assert done.returncode == 124
        assert "timed out after 300ms" in done.stderr
        assert first.stop() == 0
        assert airlock.sh("sleep 1000", *NAME, "--timeout", "100ms").returncode == 124

    def test_all_hear_why_the_sandbox_has_ended(self, airlock):
        first, second = airlock.start(*NAME), airlock.start(*NAME)
        os.kill(keeper_of(first), signal.SIGTERM)
        for each in first, second:
            assert each.process.wait(PATIENCE) == 128 + signal.SIGTERM
            assert each.stderr.count("told to end by a signal") == 1

    def test_what_contradicts_it_is_refused_by_name(self, airlock, small_template):
        airlock.env |= {"ONE": canary(), "TWO": canary()}
        airlock.mkdir("src")
        first = airlock.start(*NAME, "--mount", "src:/src", "--secret", "token=env:ONE")
        policy = airlock.policy_file({"version": "v1", "egress": {"default_action": "allow"}})
        for option, value in [
            ("--allow", "a.example.com"),
            ("--with", "openai"),
            ("--policy", policy),
            ("--mount", "src:/src:rw"),
            ("--publish", "0:3000"),
            ("--secret", "token=env:TWO"),
            ("--template", small_template),
            ("--runtime", "qemu"),
            ("--memory", "100M"),
            ("--allow-private", "db.example.com"),
        ]:
            done = airlock.sh("echo ran", *NAME, option, value)
            assert (done.returncode, done.stdout) == (125, ""), option
            assert f"sandbox myapp is running without this {option};" in done.stderr
        airlock.cli("allow", "myapp", "a.example.com", check=True)
        agreeing = ("--allow", "a.example.com", "--runtime", "namespace", "--template", "host")
        airlock.sh("true", *NAME, *agreeing, check=True)
        assert first.stop() == 0

    def test_runs_that_come_and_go_at_once_all_succeed(self, airlock):
        script = "echo $0 >> ~/log"
        children = [airlock.popen("run", *NAME, "--", "sh", "-c", script, n) for n in range(12)]
        assert [child.wait(PATIENCE) for child in children] == [0] * 12
        assert sorted(map(int, airlock.sh("cat ~/log", *NAME).stdout.split())) == list(range(12))
