"""The usual cast of a gateway test: an API, a secret for it, and a live sandbox."""

import contextlib
import re
import threading
from pathlib import Path

from support import clients
from support.policies import credentialed
from support.tcp import background

API = "api.example.com"
OTHER = "other.example.com"
URL = f"https://{API}"


class Scene:
    """
    `origin` plays API, speaking `upstream`; with upstream=None the test has started its own.
    `token` is the secret called "token", which the default policy sends there as `bearer`.
    """

    def __init__(
        self, airlock, origins, handler=None, upstream="http1", policy=None, token=None, options=()
    ):
        self.airlock = airlock
        self.token = airlock.secret("token", token)
        self.bearer = f"Bearer {self.token}"
        self.origin = upstream and origins.serve(API, upstream, handler)
        self.sandbox = airlock.start(*options, policy=policy or credentialed(API))

    def connect(self, way="http1", host=API, port=None):
        return clients.connect(self.sandbox, host, way, port)

    def curl(self, *args):
        return self.sandbox.run("curl", "-sS", *args)

    @contextlib.contextmanager
    def memory_under(self, limit):
        """Watches the gateway's private memory. A sanitizer's own would swamp it."""
        status = Path(f"/proc/{self.sandbox.pid('airlock-gateway')}/status")
        samples, done = [], threading.Event()

        def sample():
            samples.append(1024 * int(re.search(r"RssAnon:\s*(\d+)", status.read_text())[1]))

        def watch():
            while not done.wait(0.02):
                sample()

        watcher = background(watch)
        try:
            yield
        finally:
            done.set()
            watcher.join()
        sample()
        assert self.airlock.stage.sanitized or max(samples) < limit

    def audit(self, **fields):
        """Ends the sandbox, so that the log is whole."""
        self.sandbox.stop()
        return self.airlock.audit(**fields)


def token_in(request):
    """For an origin that repeats what it was sent."""
    return request.headers.get("authorization").removeprefix("Bearer ")
