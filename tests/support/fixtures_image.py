"""A small template, imported once a run for each user and lent to the tests."""

import functools
import tempfile
from pathlib import Path

import pytest

from support import hosts, templates
from support.airlock import Airlock


def pytest_generate_tests(metafunc):
    if "ids" in metafunc.fixturenames:
        cases = {"root": "root", "subordinate": "user", "one": "user"}
        only = metafunc.definition.get_closest_marker("only_ids")
        names = only.args if only else cases
        rows = [pytest.param(cases[name], name, id=name) for name in names]
        metafunc.parametrize(("account", "ids"), rows, indirect=True)


def pytest_configure(config):
    config.addinivalue_line("markers", "only_ids(*names): the cases of the ids fixture to run")


@pytest.fixture
def ids(request, airlock):
    """Runs a test as "root", as a user with "subordinate" ids, and as a user with "one"."""
    if request.param == "subordinate":
        hosts.with_subordinate_ids(airlock)
    return request.param


@pytest.fixture(scope="session")
def small_root(stage):
    """The folder that the small template is made from. Do not change it."""
    return templates.small_root(stage.folder / "small-root")


@pytest.fixture(scope="session")
def small_home(stage, small_root):
    """Call it with a uid, for a state folder of that user's that has the small template."""

    @functools.cache
    def make(uid):
        airlock = Airlock(stage, Path(tempfile.mkdtemp(dir=stage.folder)), uid, None)
        airlock.cli("template", "import", templates.SMALL, small_root, check=True, timeout=300)
        return airlock.home

    return make


@pytest.fixture
def small_template(airlock, small_home):
    """The name of a template with busybox, curl and python3, which `airlock` now has."""
    templates.lend(small_home(airlock.uid), airlock)
    return templates.SMALL
