import pytest

from support.server import Server


@pytest.fixture
def serve(airlock):
    """Call it with options, to start a Server. Start origins first."""
    started = []

    def start(*options, **keywords):
        started.append(Server(airlock, *options, **keywords))
        return started[-1]

    yield start
    for server in started:
        server.close()


@pytest.fixture
def server(serve):
    return serve()
