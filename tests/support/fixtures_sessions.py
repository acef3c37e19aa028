"""Fixtures for the routes that reach into a running sandbox."""

import pytest

from support.sessions import Box


@pytest.fixture
def box(server):
    return Box(server)


@pytest.fixture
def lean_box(airlock, serve):
    """One whose server's memory can be measured: the sanitizer keeps nothing that is freed."""
    airlock.env["ASAN_OPTIONS"] = "quarantine_size_mb=0"
    return Box(serve())
