"""A sandbox whose memory and files show whether they have lasted."""

import contextlib
import copy
import os

import pytest

from support import runtimes
from support.dns import Resolver
from support.server import Server
from support.sessions import Box, until

SMALL = {"memory_mib": 512}
# Its number is in a shell's variable and nowhere else. /dev/shm is memory too.
COUNTER = """
    cd /dev/shm; mkfifo ask answer; n=0; echo ready
    while read _ <ask; do n=$((n + 1)); echo "tick $n"; echo $n >answer; done
"""
COUNT = "echo >/dev/shm/ask; cat /dev/shm/answer"
HASHES = "find data -type f | sort | xargs sha256sum"


@contextlib.contextmanager
def lab_for(request, runtime):
    """A state folder for that runtime. Whatever runs in it is ended afterwards."""
    stage, root = map(request.getfixturevalue, ("stage", "python_root"))
    with Resolver() as dns, runtimes.lab(stage, os.geteuid(), dns) as lab:
        try:
            lab.use(runtime, root, lambda: request.getfixturevalue("prepared_kernel"))
            yield lab
        finally:
            lab.finish()


def skip_unless_thorough(request, runtime):
    """A machine is dear, so a sanitized build tries only a sample of the tests on one."""
    sanitized = request.getfixturevalue("stage").sanitized
    if sanitized and runtime != "namespace" and not request.config.getoption("runtimes"):
        pytest.skip("boots only in the build without sanitizers")


def serving(lab):
    return contextlib.closing(Server(lab))


class Lasting(Box):
    def __init__(self, server, **body):
        super().__init__(server, **{"template": runtimes.TEMPLATE, "resources": SMALL} | body)
        self.saves_memory = self.view()["saves_memory"]
        self.count, self.counter, self.hashes = None, None, None

    def view(self):
        return self.api.get(self.path).json()

    def begin(self, verb, **body):
        return self.api.post(f"{self.path}:{verb}", json=body)

    def do(self, verb, state, **body):
        """Returns what the request was answered with."""
        accepted = self.begin(verb, **body)
        operation = self.server.wait(accepted)
        assert operation["state"] == "succeeded", operation
        assert self.view()["state"] == state
        return accepted.json()

    def failure(self, accepted):
        operation = self.server.wait(accepted)
        assert operation["state"] == "failed", operation
        return operation["terminal_error"]

    def snapshots(self):
        return [s for s in self.get("snapshots")["data"] if s["state"] == "ready"]

    def delete(self):
        assert self.server.wait(self.api.delete(self.path))["state"] == "succeeded"

    def start_counter(self):
        self.counter, self.count = self.command(COUNTER), 0
        with self.follow(self.counter) as events:
            until(events, b"ready")

    def change(self, size=20_000):
        """Moves both on. Nothing is synced."""
        if self.count is None:
            self.start_counter()
        new = f'mkdir -p data; head -c {size} /dev/urandom >"$(mktemp data/XXXXXX)"'
        self._tick(self.sh(f"{new}; echo more >>data/log; {COUNT}; {HASHES}"))

    def _tick(self, answer):
        count, _, self.hashes = answer.partition("\n")
        self.count += 1
        assert int(count) == self.count

    def mark(self):
        """What check() is to find after a return to this moment."""
        return self.count, self.hashes

    def check(self, mark=None, *, memory):
        self.count, hashes = mark or self.mark()
        if memory and self.count is not None:
            self._tick(self.sh(f"{COUNT}; {HASHES}"))
        else:
            self.count = None
            self.hashes = self.sh(f"[ ! -e /dev/shm/ask ]; {HASHES}")
        assert self.hashes == hashes

    def other(self, sandbox):
        """The same view of a sandbox that was made from this one."""
        other = copy.copy(self)
        other.id, other.path = sandbox, f"/v1/sandboxes/{sandbox}"
        return other

    def fork(self, count):
        forks = self.do("fork", "running", count=count)["forks"]
        for fork in forks:
            operation = self.server.wait(fork["operation_id"])
            assert operation["state"] == "succeeded", operation
        return [self.other(fork["sandbox_id"]) for fork in forks]
