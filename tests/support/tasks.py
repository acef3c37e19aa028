"""Running tasks, and playing the application that answers their host actions."""

import contextlib
import json
import textwrap

from standardwebhooks import Webhook

from support.http_server import HttpServer
from support.messages import Response

EVENTS = {"Accept": "text/event-stream"}
# Tries each request in args, and gives its result or [status, message].
TRY_EACH = """
def attempt(request):
    try:
        return host_request(request)
    except HostRequestError as error:
        return [error.status, str(error)]
output = [attempt(request) for request in args]
"""


def post(api, code, **fields):
    return api.post("/api/tasks", json={"code": textwrap.dedent(code).lstrip("\n"), **fields})


def run(api, code, **fields):
    response = post(api, code, **fields)
    assert response.status_code == 200, response.text
    return response.json()


def output(api, code, **fields):
    result = run(api, code, **fields)
    assert result["exit_code"] == 0, result
    return result["output"]


def _events(response):
    name = None
    for line in response.iter_lines():
        if line.startswith("event: "):
            name = line.removeprefix("event: ")
        elif line.startswith("data: "):
            event = json.loads(line.removeprefix("data: "))
            assert event["type"] == name
            yield event


@contextlib.contextmanager
def stream(api, code, **fields):
    """Gives an iterator over the task's events. Leaving the block hangs up."""
    body = {"code": textwrap.dedent(code), **fields}
    with api.stream("POST", "/api/tasks", json=body, headers=EVENTS) as response:
        assert response.status_code == 200, response.read()
        assert response.headers["content-type"] == "text/event-stream"
        yield _events(response)


def sandboxes(api):
    return api.get("/v1/sandboxes").json()["data"]


class Application(HttpServer):
    """
    A webhook's receiver, with a key of its own in `api`. `act(event)` returns a Response, or
    else the result. `events` has those whose signature was good.
    """

    def __init__(self, airlock, server, *actions, name="app"):
        super().__init__(self._receive)
        self.events, self.act = [], lambda event: event["data"]
        self.url = f"http://localhost:{self.port}/hook?token=in-the-url"
        terms = ["--webhook-url", self.url, *(f"--action={action}" for action in actions)]
        self.key = server.new_key(name, *terms)
        self.secret = airlock.cli("key", "webhook-secret", name, check=True).stdout.strip()
        self.api = server.client(self.key)

    def _receive(self, request):
        self.events.append(
            event := Webhook(self.secret).verify(request.body, dict(request.headers))
        )
        result = self.act(event)
        return result if isinstance(result, Response) else Response(json.dumps(result))
