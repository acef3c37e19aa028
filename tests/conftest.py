"""Fixtures of the end-to-end and security tests. docs/development.md shows their use."""

import functools
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support import machine  # noqa: E402
from support.airlock import Airlock, Stage  # noqa: E402
from support.ca import Authority  # noqa: E402
from support.dns import Resolver  # noqa: E402
from support.origins import Origins  # noqa: E402
from support.scene import Scene  # noqa: E402

pytest_plugins = [
    f"support.{path.stem}" for path in sorted(Path(__file__).parent.glob("support/fixtures_*.py"))
]


def pytest_addoption(parser):
    parser.addoption("--build", default="build/dev", help="the folder of the programs to test")


def pytest_configure():
    os.umask(0o022)
    # A shell has a background job ignore these, and the programs under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    machine.leave_network()
    machine.adopt_orphans()


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("each_user"):
        metafunc.parametrize("account", ["root", "user"], indirect=True)


@pytest.fixture(scope="session")
def build(pytestconfig):
    """The build folder under test, which also holds the probes."""
    return pytestconfig.rootpath / pytestconfig.getoption("build")


@pytest.fixture(scope="session")
def stage(build):
    with tempfile.TemporaryDirectory(prefix="airlock-stage-") as folder:
        yield Stage(build, Path(folder))


@pytest.fixture(scope="session")
def ca(stage):
    """Signs the origins' certificates. Only the gateway is told to trust it."""
    return Authority(stage.folder / "ca")


@pytest.fixture
def resolver():
    with Resolver() as server:
        yield server


@pytest.fixture
def account(request):
    """The uid that runs airlock: ours, unless the test is marked otherwise."""
    wanted = getattr(request, "param", None)
    for name in ("root", "user"):
        if request.node.get_closest_marker(f"as_{name}"):
            wanted = name
    if wanted == "root" and os.geteuid() != 0:
        pytest.skip("needs root")
    if wanted == "user" and os.geteuid() == 0:
        return machine.ordinary_uid()
    return os.geteuid()


@pytest.fixture
def airlock(stage, resolver, account):
    folder = Path(tempfile.mkdtemp(prefix="airlock-"))
    instance = Airlock(stage, folder, account, resolver.address)
    try:
        yield instance
        instance.finish()
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def origins(airlock, ca):
    with Origins(airlock, ca) as servers:
        yield servers


@pytest.fixture
def scene(airlock, origins):
    """Call it, to start a Scene."""
    return functools.partial(Scene, airlock, origins)
