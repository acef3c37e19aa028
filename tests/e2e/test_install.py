"""What `meson install` puts in place: programs, manual pages, completions and the service."""

import json
import os
import re
import signal
import socket
import subprocess

import pytest

from support import PATIENCE, machine, wait_until
from support.served import Served
from support.terminal import Terminal

SHELLS = {
    "bash": (
        ["bash", "--norc"],
        ". /usr/share/bash-completion/bash_completion; . {}/bash-completion/completions/airlock",
    ),
    "zsh": (["zsh", "-f"], "fpath+={}/zsh/site-functions; autoload compinit; compinit -Du"),
}
# What is typed before a tab, and the last word after it.
COMPLETIONS = {
    "airlock doct": "doctor",
    "airlock secret rota": "rotate-key",
    "airlock template pul": "pull",
    "airlock template pull --usern": "--username",
    "airlock policy lea": "learn",
    "airlock run --allow a.example --fail-on": "--fail-on-deny",
    "airlock run --policy rul": "rules.yaml",
    "airlock run --policy=rul": "--policy=rules.yaml",
    "airlock run --timeout rul": "rul",
    "airlock policy check rul": "rules.yaml",
    "airlock secret rm rul": "rul",
    "airlock audit --fail-on": "--fail-on",
    "airlock run -- sha512su": "sha512sum",
}


@pytest.fixture
def airlock(airlock, installed):
    airlock.program = installed / "bin/airlock"
    return airlock


def test_only_airlock_is_on_the_path_and_it_finds_its_helpers(airlock, installed, origins):
    assert [path.name for path in (installed / "bin").iterdir()] == ["airlock"]
    origins.https("api.example.com")
    done = airlock.sh("curl -sS https://api.example.com", "--allow", "api.example.com", check=True)
    assert done.stdout == "ok"


def test_the_manual_has_every_command_and_option_that_help_has(airlock, installed):
    pages = sorted((installed / "share/man/man1").iterdir())
    mandoc = machine.need("mandoc")
    lint = subprocess.run([mandoc, "-Tlint", "-Wwarning", *pages], capture_output=True, text=True)
    assert [line for line in lint.stdout.splitlines() if "missing date" not in line] == []

    def shown(name):
        text = subprocess.check_output(
            [mandoc, "-Tascii", pages[0].with_name(f"{name}.1")], text=True
        )
        return " ".join(re.sub(".\b", "", text).split())

    def listed(*words):
        text = airlock.cli(*words, "--help", check=True).stdout
        return re.findall(r"(?m)^  (\w[\w-]*(?: [\w-]+)?)(?:  |$)", text.partition("\nTo start")[0])

    first_words = {name.split()[0] for name in listed()}
    assert {page.stem for page in pages} == {"airlock", *(f"airlock-{w}" for w in first_words)}
    for word in first_words:
        page, text = shown(f"airlock-{word}"), airlock.cli(word, "--help", check=True).stdout
        names = listed(word) if "\nCommands:\n" in text else [word]
        assert [name for name in names if f"airlock {name} " not in page] == []
        assert [o for o in re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", text) if o not in page] == []
    assert "--username USER" in shown("airlock-template")
    assert "airlock-serve(1) Serve the HTTP API" in shown("airlock")


@pytest.mark.parametrize("shell", SHELLS)
def test_a_tab_completes(airlock, installed, shell):
    airlock.write("rules.yaml", "")
    (program, *options), load = SHELLS[shell]
    terminal = Terminal(airlock)
    terminal.resize(24, 400)
    terminal.start(machine.need(program), *options)
    terminal.type("PS1=$'\\x70rompt '; " + 'airlock() { printf "last=%s\\x3b" "${@: -1}"; }\n')
    terminal.expect("prompt ")
    terminal.type(load.format(installed / "share") + "; airlock loaded\n")
    terminal.expect("last=loaded;")
    for typed, word in COMPLETIONS.items():
        terminal.expect("prompt ")
        terminal.type(f"{typed}\t\n")
        terminal.expect("last=")
        assert terminal.expect(";") == word, typed
    terminal.close()


def test_fish_completes(airlock, installed):
    airlock.write("rules.yaml", "")
    script = f"source {installed}/share/fish/vendor_completions.d/airlock.fish"
    script += "; for line in $argv; complete -C $line; echo ===; end"
    argv = [machine.need("fish"), "--no-config", "-c", script, *COMPLETIONS]
    child = airlock.spawn(argv, stdout=subprocess.PIPE, text=True)
    answers = child.communicate(timeout=PATIENCE)[0].split("===\n")[:-1]
    for (typed, word), answer in zip(COMPLETIONS.items(), answers, strict=True):
        offers = [line.partition("\t")[0] for line in answer.splitlines()]
        assert offers[:1] == [word] * (word != typed.split()[-1]), typed


def test_doctor_prints_what_a_container_needs(airlock, installed):
    profile = airlock.cli("doctor", "--seccomp", check=True).stdout
    assert profile == (installed / "share/airlock/seccomp.json").read_text()
    assert json.loads(profile)["defaultAction"] == "SCMP_ACT_ERRNO"
    flags = airlock.cli("doctor", "--container", check=True).stdout
    assert flags == (machine.CHECKOUT / "deploy/container/flags.txt").read_text()
    assert airlock.cli("doctor", "--seccomp", "--fix").returncode == 2
    assert not airlock.home.exists()


def test_the_service_replaces_its_server_and_sandboxes_run_on(airlock, installed):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = f"127.0.0.1:{spare.getsockname()[1]}"
    env = {"AIRLOCK_LISTEN": address, "AIRLOCK_RESOLVER": airlock.resolver}
    log = airlock.folder / "service.log"
    with log.open("w") as stderr:
        script = installed / "libexec/airlock/airlock-service"
        service = airlock.spawn([script], env=env, stderr=stderr)
    server = Served(f"http://{address}", service)
    server.use(airlock.cli("key", "create", "test", check=True).stdout)
    sandbox = server.create()
    # A shell has its background jobs ignore SIGINT, which must not reach a sandbox.
    script = "echo kept > /dev/shm/file; grep SigIgn /proc/self/status"
    ignored = int(server.run(sandbox, "sh", "-c", script).stdout.split()[1], 16)
    assert not ignored & 1 << signal.SIGINT - 1

    def current():
        ours = machine.descendants(service.pid)
        return [p.pid for p in ours if p.parent == service.pid and p.name == "airlock-server"]

    for crash in False, True:
        before = current()
        os.kill(*((before[0], signal.SIGKILL) if crash else (service.pid, signal.SIGHUP)))
        wait_until(lambda old=before: current() not in ([], old), "another server")
        server.await_ready()
        assert server.run(sandbox, "cat", "/dev/shm/file").stdout == "kept\n"

    slip = airlock.write(airlock.home / "config.yaml", "memroy: 1G\n")
    service.send_signal(signal.SIGHUP)
    wait_until(lambda: log.read_text().count("memroy") > 1 or service.poll(), "a second try")
    slip.unlink()
    server.await_ready()
    assert server.run(sandbox, "cat", "/dev/shm/file").stdout == "kept\n"
    service.terminate()
    assert service.wait(PATIENCE) == 0


def test_a_service_that_cannot_start_fails(airlock, installed):
    script = installed / "libexec/airlock/airlock-service"
    assert airlock.spawn([script], env={"AIRLOCK_LISTEN": "nonsense"}).wait(PATIENCE) == 1
