"""
The real Claude Code and Codex, from npm. They only ever run in a sandbox, whose one way out
leads to the test's stand-in for their model's API.
"""

import contextlib
import os
import re
import select
from pathlib import Path

import pytest

from security import canary_search
from support import PATIENCE, canary, machine, model_apis
from support.forge import Forge
from support.package_settings import PIP, Machine
from support.registries import git, python_index, repository
from support.terminal import Terminal

TOOLS = machine.CACHE / "agents/node_modules"
WORKSPACE = ["--workspace", "."]

# What the agent can find, in every process and file but the tools' own.
SEARCH = f"""
UNSEARCHED.add({str(TOOLS)[1:]!r})
found = in_every_process(in_arguments_and_environment) | in_files("/")
open("found.txt", "w").write(" ".join(found))
"""


def claude_calls(command):
    file = {"file_path": "/workspace/hello.txt"}
    return [
        ("Read", file),
        ("Edit", file | {"old_string": "world", "new_string": "airlock"}),
        ("Bash", {"command": command}),
    ]


def codex_calls(command):
    change = "*** Update File: hello.txt\n@@\n-hello world\n+hello airlock"
    patch = f"*** Begin Patch\n{change}\n*** End Patch"
    return [
        ("exec_command", {"cmd": f"apply_patch <<'END'\n{patch}\nEND"}),
        ("exec_command", {"cmd": command, "yield_time_ms": 30000}),
    ]


CLAUDE = ["claude", "-p", "Edit hello.txt", "--allowedTools", "Read,Edit,Bash"]
CODEX = ["codex", "exec", "Edit hello.txt"]


@pytest.fixture
def checkout(airlock):
    """The working folder, for a user who has both tools, and is logged in to both."""
    machine.need("codex", path=TOOLS / ".bin")
    airlock.env["PATH"] = f"{TOOLS / '.bin'}:{airlock.env['PATH']}"
    for name in ".claude/.credentials.json", ".claude.json", ".codex/auth.json":
        login = Path(airlock.env["HOME"], name)
        login.parent.mkdir(exist_ok=True)
        login.write_text(canary())
    search = Path(canary_search.__file__).read_text() + SEARCH
    return repository(airlock.work, {"hello.txt": b"hello world\n", "search.py": search.encode()})


def check_edit(airlock, checkout, *args):
    """The decoy shows that the search works."""
    decoy = canary()
    result = airlock.cli("run", *WORKSPACE, "--env", f"DECOY={decoy}", *args, check=True)
    assert model_apis.DONE in result.stdout
    assert (checkout / "hello.txt").read_text() == "hello airlock\n"
    assert (checkout / "found.txt").read_text() == decoy
    assert airlock.audit(verdict="deny") == []


def test_claude_code_makes_an_edit(airlock, origins, checkout):
    api = origins.https(
        "api.anthropic.com", model_apis.anthropic(claude_calls("python3 search.py"))
    )
    key = airlock.secret("claude-code")
    airlock.secret("anthropic")
    check_edit(airlock, checkout, "--with", "claude-code", "--", *CLAUDE)
    assert {r.headers.get("x-api-key") for r in api.requests} == {key}
    assert not any(r.headers.get("authorization") or key.encode() in r.body for r in api.requests)


def test_codex_makes_an_edit(airlock, origins, checkout):
    api = origins.https("api.openai.com", model_apis.openai(codex_calls("python3 search.py")))
    key = airlock.env["OPENAI_API_KEY"] = canary()
    as_in_ci = ("--secret", "openai=env:OPENAI_API_KEY", "--fail-on-deny")
    check_edit(airlock, checkout, "--with", "codex", *as_in_ci, "--", *CODEX)
    assert {r.headers.get("authorization") for r in api.requests} == {f"Bearer {key}"}
    assert not any(key.encode() in r.body for r in api.requests)


def test_a_days_command_edits_installs_and_pushes(airlock, origins, checkout, tmp_path):
    work = f"{PIP} && git commit -qam Edited && git push origin HEAD:agent/x && python3 search.py"
    api = origins.https("api.anthropic.com", model_apis.anthropic(claude_calls(work)))
    origins.https("pip.corp.example", python_index("from pip\n"))
    Machine(airlock).pip(index_url="https://pip.corp.example/simple")
    forge = Forge(airlock, origins, tmp_path)
    git(checkout, "remote", "add", "origin", "git@github.com:me/app.git")
    airlock.write(
        Path(airlock.env["HOME"], ".gitconfig"), "[user]\nname = Me\nemail = me@example.com"
    )
    key = airlock.secret("claude-code")
    presets = ("--with", "claude-code", "--with", "github:me/app", "--with", "packages")
    check_edit(airlock, checkout, "--name", "myapp", *presets, "--", *CLAUDE)
    assert api.last.headers.get("x-api-key") == key
    assert forge.refs()["refs/heads/agent/x"] == "Edited"
    assert git(checkout, "log", "-1", "--format=%an %s") == b"Me Edited\n"
    assert airlock.sh("cat ~/lib/greeting.py", "--name", "myapp").stdout == "from pip\n"


def answer(terminal, question, keys=""):
    """Waits for words, however they are drawn, then for the drawing to stop, and types."""
    wanted, raw = question.replace(" ", "").encode(), b""
    while wanted not in re.sub(rb"\x1b\[[0-9;?]*[a-zA-Z]|\s", b"", raw):
        assert select.select([terminal.master], [], [], PATIENCE)[0], f"only got {raw}"
        raw += os.read(terminal.master, 65536)
    while keys and select.select([terminal.master], [], [], 2)[0]:
        os.read(terminal.master, 65536)
    terminal.type(keys)


@pytest.mark.soak
def test_claude_code_starts_on_a_terminal_with_no_login(airlock, origins, checkout):
    api = origins.https("api.anthropic.com", model_apis.anthropic([]))
    airlock.secret("claude-code")
    notes = airlock.write(Path(airlock.env["HOME"], ".claude/CLAUDE.md"), "Be brief.")
    options = (*WORKSPACE, "--name", "myapp", "--mount", f"{notes}:/home/user/.claude/CLAUDE.md")
    with contextlib.closing(Terminal(airlock)) as terminal:
        terminal.start(
            *airlock.argv("run", *options, "--with", "claude-code", "--", "claude", "Hi")
        )
        answer(terminal, "Choose the text style", "\r")
        answer(terminal, "Press Enter to continue", "\r")
        answer(terminal, "Trust this folder?", "\x1b[B\r")
        answer(terminal, model_apis.DONE)
        airlock.sh("test -s ~/.claude.json && touch ~/.claude/mine", "--name", "myapp", check=True)
    assert b"Be brief." in api.last.body
    assert airlock.audit(verdict="deny") == []
