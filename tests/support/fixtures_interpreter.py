"""The slim code interpreter, as `./dev test` has made it from the recipe."""

import shutil
import tempfile
from pathlib import Path

import pytest

from support import PATIENCE, machine
from support.airlock import Airlock


@pytest.fixture(scope="session")
def interpreter_home(stage, pytestconfig):
    """A state folder with the template, built with a stand-in for mmdebstrap's network."""
    if stage.sanitized and not pytestconfig.getoption("runtimes"):
        pytest.skip("the interpreter is large, so only the release pass uses it")
    root = machine.CACHE / "interpreter.tar"
    if not root.exists():
        machine.missing("interpreter.tar, which ./dev test makes,")
    airlock = Airlock(stage, Path(tempfile.mkdtemp(dir=stage.folder)), 0, None)
    stand_in = f'#!/bin/sh\ncase "$*" in *install.sh*) cat {root.resolve()};; esac\n'
    airlock.write(airlock.mkdir("bin") / "mmdebstrap", stand_in, 0o755)
    airlock.env["PATH"] = f"{airlock.work / 'bin'}:{airlock.env['PATH']}"
    airlock.cli("template", "build", "code-interpreter-v1", check=True, timeout=10 * PATIENCE)
    yield airlock.home
    shutil.rmtree(airlock.home)


@pytest.fixture
def interpreter_template(airlock, interpreter_home):
    """Gives `airlock` the template code-interpreter-v1. For tests marked as_root."""
    airlock.home.mkdir(0o700, exist_ok=True)
    # Moved and moved back: there are too many files to link and remove for each test.
    shelf = (interpreter_home / "templates").rename(airlock.home / "templates")
    yield
    shelf.rename(interpreter_home / "templates")
