"""E2B's real SDKs, each in a process of its own, aimed at a server of the test's."""

import itertools
import shlex
import subprocess
import textwrap
from pathlib import Path

import httpx
import pytest

from support import PATIENCE, machine
from support.machine import CACHE


def read_exports(text):
    return dict(shlex.split(line)[1].split("=", 1) for line in text.splitlines())


class E2B:
    """
    `env` is all that a user of the SDKs exports, and `api` calls E2B's routes with the key.
    Scripts assert for themselves. Starting one costs a second, so let it check many things.
    """

    def __init__(self, server):
        self.server, self.airlock = server, server.airlock
        self._numbers = itertools.count()
        exports = self.airlock.cli(
            "e2b", "env", "--url", server.url, env={"E2B_API_KEY": server.key or ""}, check=True
        )
        self.env = read_exports(exports.stdout)
        self.api = self.client({"x-api-key": self.env["E2B_API_KEY"]})

    def client(self, headers):
        client = self.server.client(None)
        client.event_hooks = {}
        client.headers = httpx.Headers(headers)
        return client

    def create(self, **body):
        """What a create answers, with no SDK."""
        response = self.api.post("/v2/sandboxes", json={"templateID": "base"} | body)
        assert response.status_code == 201, response.text
        return response.json()

    def envd(self, sandbox):
        """A client of that sandbox's envd."""
        return self.client(
            {"e2b-sandbox-id": sandbox["sandboxID"], "x-access-token": sandbox["envdAccessToken"]}
        )

    def python(self, sdk, script, *arguments, **keywords):
        """Runs Python, as text or a Path, with the "old" or "new" pair. Returns its output."""
        python = CACHE / f"e2b-{sdk}/bin/python"
        if not python.exists():
            machine.missing(f"E2B's {sdk} Python SDK")
        return self._run([python, self._file(script, "py"), *arguments], **keywords)

    def javascript(self, script, *arguments, **keywords):
        """The same for a module, which may import "e2b" and "@e2b/code-interpreter"."""
        modules, link = CACHE / "e2b-js/node_modules", self.airlock.work / "node_modules"
        if not modules.exists():
            machine.missing("E2B's JavaScript SDK")
        if not link.exists():
            link.symlink_to(modules)
        return self._run([machine.need("node"), self._file(script, "mjs"), *arguments], **keywords)

    def _file(self, script, suffix):
        text = script.read_text() if isinstance(script, Path) else textwrap.dedent(script)
        return self.airlock.write(f"script-{next(self._numbers)}.{suffix}", text)

    def _run(self, argv, env=None, timeout=3 * PATIENCE):
        machine.need_own_network()  # an SDK's defaults lead to the public service
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        child = self.airlock.spawn(list(map(str, argv)), env=self.env | (env or {}), **pipes)
        stdout, stderr = child.communicate(timeout=timeout)
        assert child.returncode == 0, stdout[-2000:] + stderr[-6000:]
        return stdout


@pytest.fixture
def serve_e2b(serve):
    """Call it with the template that stands for "base", and options of the server."""

    def start(*options, base="host"):
        return E2B(serve("--template-alias", f"base={base}", *options))

    return start


@pytest.fixture
def e2b(serve_e2b):
    return serve_e2b()


@pytest.fixture(params=["old", "new"])
def sdk(request):
    """Each Python pair in turn."""
    return request.param
