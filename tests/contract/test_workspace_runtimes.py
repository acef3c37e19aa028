"""--workspace in every runtime."""

import os
import signal

import pytest

from support import PATIENCE, SLOW, canary, machine, runtimes
from support.checkouts import Checkout, reported

pytestmark = pytest.mark.timeout(600 * SLOW)

NAME = ("--name", "myapp")
LONG = {"timeout": PATIENCE * 3}


@pytest.fixture
def lab(request, stage, account, resolver, runtime, python_root):
    with runtimes.lab(stage, account, resolver) as made:
        made.use(runtime, python_root, lambda: request.getfixturevalue("prepared_kernel"))
        yield made
        made.finish()


def days_work(lab):
    secret, target = canary(), "d/" * 40 + "end"
    project = Checkout(lab).init_git()
    project.host(f"""
        git remote add origin https://ada:{secret}@example.com/a.git; echo {secret} > .env
        mkdir remade; for f in both removed remade/old; do echo old > $f; done
    """)
    sandbox = project.start("--hide", ".env")
    first = sandbox.sh(f"""
        grep -rl {secret} .; grep url .git/config; cat file
        echo 1 > file; echo 1 > brief; echo theirs > both
    """)
    assert first.stdout == '\turl = "https://example.com/a.git"\none\n'
    project.host("echo ours > both")
    assert (project / "file").read_text() == "one\n"
    lab.cli("workspace", "apply", check=True, **LONG)
    assert (project / "file").read_text() == (project / "brief").read_text() == "1\n"
    second = sandbox.sh(f"""
        set -e; echo 2 > file; rm -r brief removed remade; mkdir remade; seq 30000 > remade/new
        ln -s {target} long; ln -s /etc out; echo x > .git/hooks/pre-commit; chmod 700 file
    """)
    assert second.returncode == 0, second.stderr
    assert sandbox.stop() == 0
    assert project.files() == {
        ".env": secret,
        "file": "2",
        "both": "ours",
        "both.airlock": "theirs",
        "long": f"-> {target}",
        "remade/new": "\n".join(map(str, range(1, 30001))),
    }
    file = (project / "file").stat()
    assert (file.st_mode & 0o777, file.st_uid) == (0o700, lab.uid)
    assert reported(sandbox.stderr, "held back") == {"out", ".git/hooks/pre-commit"}
    assert not (project / ".git/hooks/pre-commit").exists()


def test_a_days_work(lab):
    days_work(lab)


@pytest.mark.soak
@pytest.mark.as_user
def test_a_days_work_without_root(lab):
    days_work(lab)


@pytest.mark.soak
def test_read_only_and_discard(lab):
    project = Checkout(lab)
    project.host("echo old > file")
    for mode, seen in ("ro", "old\n"), ("discard", "new\n"):
        result = lab.sh("echo new > file; cat file", "--workspace", f"project:{mode}", **LONG)
        assert result.stdout == seen, result.stderr
    assert project.files() == {"file": "old"}


@pytest.mark.soak
def test_nothing_is_lost_when_the_keeper_is_killed(lab):
    project = Checkout(lab)
    project.host("echo old > removed; echo old > file")
    sandbox = project.start()
    sandbox.sh("rm removed; mkdir d; echo new > d/x; mv d/x d/y; echo new >> file")
    sandbox.process.kill()
    sandbox.process.wait()
    lab.cli("workspace", "apply", check=True, **LONG)
    assert project.files() == {"d/y": "new", "file": "old\nnew"}


@pytest.mark.soak
def test_a_name_recovers_from_a_killed_keeper_and_keeps_what_was_held(lab):
    project = Checkout(lab)
    project.host("echo old > removed")
    sandbox = project.start(*NAME)
    sandbox.sh("rm removed; ln -s /opt/kept out; mkdir d; echo new > d/file")
    (keeper,) = (
        p for p in machine.descendants(sandbox.process.pid) if p.parent == sandbox.process.pid
    )
    os.kill(keeper.pid, signal.SIGKILL)
    assert sandbox.process.wait(PATIENCE) == 125
    again = project.inside("cat out d/file; ls; echo more > more", *NAME, **LONG)
    assert again.stdout == "from the template\nnew\nd\nout\n" and "cut short" in again.stderr
    assert project.files() == {"d/file": "new", "more": "more"}
