"""`airlock mcp`, as the official SDK's client drives it."""

import contextlib

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from support import PATIENCE


class Agent:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def call(self, tool, **arguments):
        return self.portal.call(self.client.call_tool, tool, arguments)

    def texts(self, tool, **arguments):
        result = self.call(tool, **arguments)
        assert not result.is_error, result.content
        return [part.text for part in result.content]

    def refusal(self, tool, **arguments):
        result = self.call(tool, **arguments)
        assert result.is_error, result.content
        return result.content[0].text

    def run(self, command, **arguments):
        result = self.call("run_command", command=command, **arguments)
        assert not result.is_error, result.content
        return result.structured_content

    def sh(self, command):
        result = self.run(command)
        assert result["exit_status"] == 0, result
        return result["stdout"]


def arguments(airlock, *options):
    return ["mcp", "--resolver", airlock.resolver, *map(str, [*airlock.options, *options])]


@contextlib.contextmanager
def connect(airlock, *options, mode="auto"):
    program, *args = airlock.argv(*arguments(airlock, *options))
    server = StdioServerParameters(command=program, args=args, env=airlock.env, cwd=airlock.work)
    with (airlock.folder / "mcp.log").open("a") as log, start_blocking_portal() as portal:
        client = Client(stdio_client(server, log), mode=mode, read_timeout_seconds=3 * PATIENCE)
        with portal.wrap_async_context_manager(client):
            yield Agent(portal, client)
