"""A name, a published port and `airlock allow`, in every runtime."""

import hashlib
import os
import signal

import pytest

from support import PATIENCE, SLOW, machine, runtimes
from support.origins import Origins
from support.publishing import ECHO, echoed, published

pytestmark = pytest.mark.timeout(600 * SLOW)

NAME = ("--name", "myapp")


@pytest.fixture
def lab(request, stage, account, resolver, runtime, python_root):
    with runtimes.lab(stage, account, resolver) as made:
        made.use(runtime, python_root, lambda: request.getfixturevalue("prepared_kernel"))
        yield made
        made.finish()


def days_work(lab, ca):
    with Origins(lab, ca) as origins:
        origins.tcp("db.example.com", 5000, lambda sock: sock.sendall(b"hello"))
        first = lab.start(*NAME, "--publish", "0:4000", "--user", "root")
        second = lab.start(*NAME, "--publish", "0:4000")
        port = published(first)[4000]
        first.sh("echo first > ~/note; rm /opt/removed")
        assert first.stop() == 0
        second.eval(ECHO + "echo('::1', 4000)")
        data = os.urandom(300_000)
        assert echoed(port, data) == hashlib.sha256(data).digest()
        lab.cli("allow", "myapp", "db.example.com:5000", check=True)
        assert second.connect("db.example.com", 5000).read_all() == b"hello"
    # With no sync: it is the keeper that must see to that.
    second.sh("echo second > /opt/changed")
    second.process.kill()
    second.process.wait()
    again = lab.sh(
        "cat ~/note /opt/changed; ls /opt", *NAME, "--user", "root", timeout=PATIENCE * 3
    )
    assert again.stdout.split() == ["first", "second", "changed", "kept"], again.stderr


def test_a_days_work(lab, ca):
    days_work(lab, ca)


@pytest.mark.soak
@pytest.mark.as_user
def test_a_days_work_without_root(lab, ca):
    days_work(lab, ca)


@pytest.mark.soak
def test_files_are_whole_after_the_keeper_is_killed_in_mid_write(lab):
    sandbox = lab.start(*NAME)
    sandbox.sh("echo one > ~/note; sync")
    churn = "while i=$((i+1)); do mkdir -p ~/d/$i; echo $i > ~/d/$i/f; rm -rf ~/d/$((i-9)); done"
    sandbox.sh(f"({churn}) >/dev/null 2>&1 & sleep 7")
    (keeper,) = (
        p for p in machine.descendants(sandbox.process.pid) if p.parent == sandbox.process.pid
    )
    os.kill(keeper.pid, signal.SIGKILL)
    assert sandbox.process.wait(PATIENCE) == 125
    again = lab.sh("ls -lR ~/d >/dev/null && rm -r ~/d && cat ~/note", *NAME, timeout=PATIENCE * 3)
    assert again.stdout == "one\n", again.stderr
