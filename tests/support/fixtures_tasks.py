import contextlib

import pytest

from support.tasks import Application


@pytest.fixture
def app(airlock, server):
    """An application whose key has the action "echo", and a webhook on loopback."""
    with contextlib.closing(Application(airlock, server, "echo")) as application:
        yield application
