"""A client of a server that something else started: a container, or the service's script."""

import contextlib

import httpx

from support import wait_until
from support.server import Server


class Served(Server):
    def __init__(self, url, process, verify=True):
        self.url, self.process, self.verify, self._clients = url, process, verify, []
        self.await_ready()

    def await_ready(self, path="/healthz"):
        def ready():
            assert self.process.poll() is None, "it has ended"
            with contextlib.suppress(httpx.TransportError):
                return httpx.get(self.url + path, verify=self.verify, trust_env=False).is_success

        wait_until(ready, "the server")

    def use(self, key):
        self.api = self.client(key.strip())
