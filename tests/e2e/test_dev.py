"""What ./dev offers a newcomer: the demo, and a build that runs from anywhere."""

import shutil
import subprocess

import pytest

from support import PATIENCE
from support.airlock import PYTHON


def run_demo(airlock, root, program):
    demo = shutil.copytree(root / "examples/demo", airlock.work / "demo") / "demo.py"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    child = airlock.spawn([PYTHON, demo, program], **pipes)
    output = child.communicate(timeout=PATIENCE)[0]
    airlock.check_output(output)
    return child.returncode, output


@pytest.mark.each_user
def test_the_demo_tells_its_story(airlock, pytestconfig):
    status, output = run_demo(airlock, pytestconfig.rootpath, airlock.program)
    assert status == 0, output
    for sign in ("a token is required", '"authenticated": true', "Bearer ****", "--allow other."):
        assert sign in output
    assert output.count(" 0 found") == 3
    assert "demo-token-" not in output
    assert not airlock.home.exists(), "the demo touched the caller's state"


def test_the_demo_fails_if_airlock_does_nothing(airlock, pytestconfig):
    idle = airlock.write("airlock", "#!/bin/sh\ncat >/dev/null\n", 0o755)
    status, output = run_demo(airlock, pytestconfig.rootpath, idle)
    assert status != 0
    assert "expected to see" in output


def test_the_demos_search_finds_a_token_that_is_there(airlock, pytestconfig):
    token = "demo-token-" + "0123456789abcdef" * 2
    options = ["--env", f"TOKEN={token}", "--mount", f"{airlock.write('token', token)}:/opt/token"]
    search = (pytestconfig.rootpath / "examples/demo/search.sh").read_text()
    counts = airlock.run("sh", options=options, input=search, check=True).stdout.splitlines()
    assert len(counts) == 3
    assert not any(line.endswith(" 0 found") for line in counts), counts


def test_a_link_to_the_program_works_from_any_folder(airlock):
    link = airlock.mkdir("elsewhere") / "airlock"
    link.symlink_to(airlock.program)
    airlock.program = link
    assert airlock.run("echo", "hello", cwd="/", check=True).stdout == "hello\n"
