"""Runs a test that takes `runtime` on each that --runtimes names."""

import pytest

from support import runtimes


def pytest_addoption(parser):
    parser.addoption("--runtimes", help=f"some of {','.join(runtimes.OPTIONS)}")


def pytest_generate_tests(metafunc):
    if "runtime" not in metafunc.fixturenames:
        return
    names = (metafunc.config.getoption("runtimes") or "namespace,qemu").split(",")
    if unknown := set(names) - set(runtimes.OPTIONS):
        raise pytest.UsageError(f"--runtimes: unknown {', '.join(unknown)}")
    each = [pytest.param(n, marks=[pytest.mark.vm] * (n != "namespace")) for n in names]
    metafunc.parametrize("runtime", each, scope="module")


def pytest_collection_modifyitems(items):
    """A test of what only a virtual machine has says so with the fixture `machine_only`."""
    items[:] = [
        item
        for item in items
        if "machine_only" not in getattr(item, "fixturenames", ()) or item.get_closest_marker("vm")
    ]


@pytest.fixture
def machine_only():
    pass


@pytest.fixture(scope="session")
def python_root(stage):
    return runtimes.make_root(stage.folder / "python-root")
